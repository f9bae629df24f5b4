{{/* Short enough for the longest suffix to fit in a label's 63 characters. */}}
{{- define "chancery.name" -}}
{{ .Release.Name | trunc 40 | trimSuffix "-" }}
{{- end }}

{{- define "chancery.image" -}}
{{ required "set image.repository to where you pushed the image" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "chancery.release" -}}
app.kubernetes.io/name: chancery
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes the root context and a component. */}}
{{- define "chancery.selector" -}}
{{ include "chancery.release" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes the root context and a component. */}}
{{- define "chancery.metadata" -}}
name: {{ include "chancery.name" (first .) }}-{{ last . }}
labels:
  {{- include "chancery.selector" . | nindent 2 }}
{{- end }}

{{/* The component that serves HTTP. */}}
{{- define "chancery.front" -}}
{{ eq .Values.mode "cluster" | ternary "gateway" "starter" }}
{{- end }}

{{/* Each long-running component's settings, by name. Not `merge`, which takes false and [] for unset. */}}
{{- define "chancery.components" -}}
{{- $components := dict }}
{{- range $name, $own := eq .Values.mode "cluster" | ternary .Values.services (dict "starter" .Values.starter) }}
  {{- $settings := deepCopy $.Values.defaults }}
  {{- range $key, $value := $own }}{{ $_ := set $settings $key $value }}{{ end }}
  {{- $_ := set $components $name $settings }}
{{- end }}
{{- toJson $components }}
{{- end }}

{{- define "chancery.claim" -}}
{{ .Values.volume.existingClaim | default (printf "%s-%s" (include "chancery.name" .) (eq .Values.mode "cluster" | ternary "files" "data")) }}
{{- end }}

{{- define "chancery.url" -}}
{{ .Values.ingress.https | ternary "https" "http" }}://{{ .Values.ingress.host }}
{{- end }}

{{/* The value is text, because Helm would turn a table's whole numbers into floats. */}}
{{- define "chancery.config" -}}
{{- $own := fromToml .Values.config }}
{{- with $own.Error }}{{ fail (printf "config is not TOML: %s" .) }}{{ end }}
{{- if dig "http" "certificate_file" "" $own }}
  {{- fail "the probes and the Ingress speak plain HTTP: replace http.certificate_file with ingress.tlsSecret" }}
{{- end }}
{{- $filled := dict }}
{{- if eq .Values.mode "cluster" }}{{ $_ := set $filled "tools" (dict "roots" (list "/srv/files")) }}{{ end }}
{{- if .Values.fetchEmbedder }}{{ $_ := set $filled "memory" (dict "embedder_folder" "/srv/embedder") }}{{ end }}
{{- if .Values.ingress.host }}{{ $_ := set $filled "http" (dict "public_url" (include "chancery.url" .)) }}{{ end }}
{{- mergeOverwrite $filled $own | toToml }}
{{- end }}

{{/* What every pod's spec has. Takes the root context and the component's settings. */}}
{{- define "chancery.pod" -}}
{{- $settings := last . -}}
automountServiceAccountToken: false
# Kubernetes would otherwise set variables that start with CHANCERY_.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 999
  runAsGroup: 999
  fsGroup: 999
  # Otherwise each mount would open the volume's private files to the group.
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- if $settings.sandbox }}
# An unmasked /proc is allowed only in a user namespace.
hostUsers: false
{{- end }}
imagePullSecrets:
  {{- range (first .).Values.image.pullSecrets }}
  - name: {{ quote . }}
  {{- end }}
nodeSelector: {{ toJson $settings.nodeSelector }}
tolerations: {{ toJson $settings.tolerations }}
{{- end }}

{{/* Takes whether the container runs the sandbox. */}}
{{- define "chancery.confinement" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  {{- if . }}
  seccompProfile: {type: Unconfined}
  appArmorProfile: {type: Unconfined}
  procMount: Unmasked
  {{- end }}
{{- end }}

{{/* What every container of Chancery's image has. Takes the root context and the component's settings. */}}
{{- define "chancery.container" -}}
image: {{ include "chancery.image" (first .) | quote }}
imagePullPolicy: {{ (first .).Values.image.pullPolicy }}
resources: {{ toJson (last .).resources }}
{{ include "chancery.confinement" (last .).sandbox }}
{{- end }}

{{/* Takes the root context and the component's settings. */}}
{{- define "chancery.fetchEmbedder" -}}
- name: embedder
  {{- include "chancery.container" (list (first .) (dict "resources" (last .).resources "sandbox" false)) | nindent 2 }}
  args: [memory, fetch-embedder, --to, /srv/embedder]
  # For HF_ENDPOINT, or a proxy.
  env: {{ toJson (last .).env }}
  volumeMounts:
    - {name: embedder, mountPath: /srv/embedder}
{{- end }}

{{/* A list's items, or nothing, to follow other items. */}}
{{- define "chancery.items" -}}
{{- with . }}{{ toYaml . }}{{ end }}
{{- end }}
