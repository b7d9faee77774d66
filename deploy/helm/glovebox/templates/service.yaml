apiVersion: v1
kind: Service
metadata:
  name: {{ include "glovebox.name" . }}
  labels: {{- include "glovebox.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "glovebox.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "glovebox.name" . }}-nodes
  labels: {{- include "glovebox.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "glovebox.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 7878}
