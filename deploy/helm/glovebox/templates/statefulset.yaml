{{- include "glovebox.check" . -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "glovebox.name" . }}
  labels: {{- include "glovebox.labels" . | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.fleet.enabled | ternary .Values.fleet.replicas 1 }}
  {{- end }}
  serviceName: {{ include "glovebox.name" . }}-nodes
  podManagementPolicy: Parallel
  updateStrategy: {{- toYaml .Values.updateStrategy | nindent 4 }}
  selector:
    matchLabels: {{- include "glovebox.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "glovebox.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        checksum/settings: {{ toJson .Values.settings | sha256sum }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "glovebox.name" . }}
      automountServiceAccountToken: false
      {{- /* Those variables would begin with GLOVEBOX_, as settings do. */}}
      enableServiceLinks: false
      {{- /* The hook's 5 s, the drain, and 45 s to stop. */}}
      terminationGracePeriodSeconds: {{ add 5 .Values.settings.sessions.drain_s 45 }}
      {{- if not .Values.hostUsers }}
      hostUsers: false
      {{- end }}
      {{- range $key := list "runtimeClassName" "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      containers:
        - {{ include "glovebox.container" . | indent 10 | trim }}
      volumes:
        - name: tmp
          emptyDir: {}
        - name: settings
          configMap:
            name: {{ include "glovebox.name" . }}
        - name: master-key
          secret:
            secretName: {{ include "glovebox.secret" . }}
            {{- /* 0400: it is read before the server stops being root. */}}
            defaultMode: 256
            items:
              - {key: master-key, path: master.key}
        {{- if not .Values.persistence.enabled }}
        - name: data
          emptyDir: {}
        {{- end }}
        {{- with .Values.guestImage }}
        - name: guest-image
          {{- toYaml . | nindent 10 }}
        {{- end }}
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  {{- if .Values.persistence.enabled }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.persistence.size }}
  {{- end }}
