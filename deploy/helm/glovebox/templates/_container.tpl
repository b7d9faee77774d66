{{- define "glovebox.container" -}}
name: glovebox
image: {{ include "glovebox.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
env:
  {{- include "glovebox.env" . | nindent 2 }}
  {{- with .Values.env }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- with .Values.envFrom }}
envFrom: {{- toYaml . | nindent 2 }}
{{- end }}
ports:
  - {name: http, containerPort: 7878}
  {{- if .Values.fleet.enabled }}
  - {name: link, containerPort: 7879}
  {{- end }}
  {{- if ne .Values.webrtc.expose "none" }}
  - name: webrtc
    protocol: UDP
    containerPort: {{ .Values.webrtc.port }}
    {{- if eq .Values.webrtc.expose "hostPort" }}
    hostPort: {{ .Values.webrtc.port }}
    {{- end }}
  {{- end }}
{{- /* /healthz fails while the database is away, which no restart mends. An asset needs no key. */}}
startupProbe:
  httpGet: {port: http, path: /assets/logo.svg}
  periodSeconds: 2
  failureThreshold: 150
livenessProbe:
  httpGet: {port: http, path: /assets/logo.svg}
  timeoutSeconds: 10
  failureThreshold: 6
readinessProbe:
  httpGet: {port: http, path: /healthz}
  periodSeconds: 5
  timeoutSeconds: 5
  failureThreshold: 2
{{- /* An idle server stops at once, while the Service may still be sending it requests. */}}
lifecycle:
  preStop:
    sleep: {seconds: 5}
{{- $resources := deepCopy (.Values.resources | default dict) }}
{{- if and (eq .Values.backend "firecracker") .Values.kvm.resource }}
{{- $resources = merge $resources (dict "limits" (dict .Values.kvm.resource 1)) }}
{{- end }}
resources: {{- toYaml $resources | nindent 2 }}
{{- /* Only the launcher stays root. SYS_ADMIN is also what makes the pod's cgroup writable. */}}
{{- /* The image's user is root. With runAsUser, only root could read the token of the pod's role. */}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
    add: [CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID, SETUID, SYS_ADMIN{{ if eq .Values.backend "firecracker" }}, MKNOD{{ end }}]
  seccompProfile: {{- toYaml .Values.seccompProfile | nindent 4 }}
  appArmorProfile: {{- toYaml .Values.appArmorProfile | nindent 4 }}
  {{- if not .Values.hostUsers }}
  procMount: Unmasked
  {{- end }}
volumeMounts:
  - {name: data, mountPath: /var/lib/glovebox}
  - {name: tmp, mountPath: /tmp}
  - {name: settings, mountPath: /etc/glovebox, readOnly: true}
  - {name: master-key, mountPath: /etc/glovebox-keys, readOnly: true}
  {{- if .Values.guestImage }}
  - {name: guest-image, mountPath: /usr/share/glovebox/images, readOnly: true}
  {{- end }}
  {{- with .Values.volumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}

{{- define "glovebox.env" -}}
{{- $secret := include "glovebox.secret" . -}}
- {name: GLOVEBOX_CONFIG, value: /etc/glovebox/glovebox.toml}
- {name: GLOVEBOX_POLICY, value: /etc/glovebox/policy.toml}
- {name: GLOVEBOX_SECRETS_KEY_FILE, value: /etc/glovebox-keys/master.key}
- {name: GLOVEBOX_BACKEND, value: {{ .Values.backend }}}
- name: GLOVEBOX_API_KEY
  valueFrom:
    secretKeyRef: {name: {{ $secret }}, key: api-key}
{{- if eq .Values.webrtc.expose "none" }}
- {name: GLOVEBOX_VIEWER_WEBRTC, value: "false"}
{{- else }}
- {name: GLOVEBOX_VIEWER_UDP_LISTEN, value: "0.0.0.0:{{ .Values.webrtc.port }}"}
- name: GLOVEBOX_VIEWER_ADVERTISE
  valueFrom:
    fieldRef: {fieldPath: status.{{ eq .Values.webrtc.expose "hostPort" | ternary "hostIP" "podIP" }}}
{{- end }}
{{- if .Values.fleet.enabled }}
- name: GLOVEBOX_FLEET_NODE
  valueFrom:
    fieldRef: {fieldPath: metadata.name}
- name: GLOVEBOX_FLEET_ADVERTISE
  valueFrom:
    fieldRef: {fieldPath: status.podIP}
- name: GLOVEBOX_STORE_DATABASE_URL
  valueFrom:
    secretKeyRef: {name: {{ $secret }}, key: database-url}
- name: GLOVEBOX_STORE_BLOBS_URL
  value: {{ required "set fleet.blobsUrl, or fleet.enabled to false" .Values.fleet.blobsUrl | quote }}
- name: AWS_ACCESS_KEY_ID
  valueFrom:
    secretKeyRef: {name: {{ $secret }}, key: aws-access-key-id, optional: true}
- name: AWS_SECRET_ACCESS_KEY
  valueFrom:
    secretKeyRef: {name: {{ $secret }}, key: aws-secret-access-key, optional: true}
{{- end }}
{{- end -}}
