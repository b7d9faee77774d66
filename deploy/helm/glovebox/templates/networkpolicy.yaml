{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "glovebox.name" . }}
  labels: {{- include "glovebox.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "glovebox.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    {{- /* A rule from nobody would let everybody in. */}}
    {{- with .Values.networkPolicy.clients }}
    - from: {{- toYaml . | nindent 8 }}
      ports:
        - port: 7878
    {{- end }}
    {{- if .Values.fleet.enabled }}
    - from:
        - podSelector:
            matchLabels: {{- include "glovebox.selector" . | nindent 14 }}
      ports:
        - port: 7879
    {{- end }}
    {{- if ne .Values.webrtc.expose "none" }}
    - ports:
        - {protocol: UDP, port: {{ .Values.webrtc.port }}}
      {{- with .Values.networkPolicy.viewers }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
  egress:
    {{- /* Clusters keep their resolvers in pods, on nodes or outside. */}}
    - ports:
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
    {{- if .Values.fleet.enabled }}
    - to:
        - podSelector:
            matchLabels: {{- include "glovebox.selector" . | nindent 14 }}
      ports:
        - port: 7879
    {{- end }}
    {{- /* The proxy judges each address of a session. This is a second, coarser fence. */}}
    {{- if .Values.networkPolicy.public }}
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except:
              - 10.0.0.0/8
              - 100.64.0.0/10
              - 169.254.0.0/16
              - 172.16.0.0/12
              - 192.168.0.0/16
              - 198.18.0.0/15
              - 240.0.0.0/4
        - ipBlock:
            cidr: 2000::/3
      ports:
        - protocol: TCP
    {{- end }}
    {{- with .Values.networkPolicy.egress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
