apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "glovebox.name" . }}
  labels: {{- include "glovebox.labels" . | nindent 4 }}
data:
  glovebox.toml: |
    {{- include "glovebox.toml" (dict "prefix" "" "table" .Values.settings) | trim | nindent 4 }}
  {{- /* The server refuses an empty policy. */}}
  policy.toml: {{ trim .Values.policy | default "# No rules." | quote }}
