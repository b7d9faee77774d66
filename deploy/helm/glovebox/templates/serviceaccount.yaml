{{- /* It has no role: Glovebox never calls Kubernetes. */ -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "glovebox.name" . }}
  labels: {{- include "glovebox.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: false
