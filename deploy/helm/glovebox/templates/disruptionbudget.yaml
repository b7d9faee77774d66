{{- if and .Values.disruptionBudget.enabled .Values.fleet.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "glovebox.name" . }}
  labels: {{- include "glovebox.labels" . | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.disruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "glovebox.selector" . | nindent 6 }}
{{- end }}
