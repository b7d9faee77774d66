{{/* It leaves room for a pod's number, a revision's hash and our own endings. */}}
{{- define "glovebox.name" -}}
{{- $name := contains "glovebox" .Release.Name | ternary .Release.Name (printf "%s-glovebox" .Release.Name) -}}
{{- $name | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "glovebox.selector" -}}
app.kubernetes.io/name: glovebox
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "glovebox.labels" -}}
{{ include "glovebox.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "glovebox.image" -}}
{{- required "set image.repository to where you pushed Glovebox's image" .Values.image.repository -}}
{{- with .Values.image.digest }}@{{ . }}{{ else }}:{{ .Values.image.tag | default .Chart.AppVersion }}{{ end -}}
{{- end -}}

{{- define "glovebox.secret" -}}
{{- required "set secretName to a Secret with the keys that values.yaml lists" .Values.secretName | quote -}}
{{- end -}}

{{/* `table` as TOML with dotted keys. toToml can write a whole number as 16.0, which is refused. */}}
{{- define "glovebox.toml" -}}
{{- range $key, $value := .table -}}
{{- if kindIs "map" $value -}}
{{- include "glovebox.toml" (dict "prefix" (printf "%s%s." $.prefix $key) "table" $value) -}}
{{- else if not (kindIs "invalid" $value) -}}
{{- printf "%s%s = %s\n" $.prefix $key (toJson $value) -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* Refuses values that cannot work together. */}}
{{- define "glovebox.check" -}}
{{- if and .Values.autoscaling.enabled (not .Values.fleet.enabled) -}}
{{- fail "autoscaling needs fleet.enabled" -}}
{{- end -}}
{{- if and (eq .Values.backend "firecracker") (not .Values.hostUsers) -}}
{{- fail "hostUsers: false needs backend: jail, as Firecracker's jailer makes device nodes" -}}
{{- end -}}
{{- if .Values.settings.tls -}}
{{- fail "the probes speak plain HTTP, so leave settings.tls out and set ingress.tlsSecretName" -}}
{{- end -}}
{{- end -}}
