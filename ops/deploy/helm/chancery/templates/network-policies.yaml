{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
{{- if and .Values.ingress.host (not $policy.gatewayFrom) }}
  {{- fail "the Ingress could not reach the gateway: name its controller in networkPolicy.gatewayFrom" }}
{{- end }}
{{- $cluster := eq .Values.mode "cluster" }}
{{- $nodes := dict "matchLabels" (dict "app.kubernetes.io/name" "chancery-nats" "app.kubernetes.io/component" "nats") }}
{{- $components := include "chancery.components" . | fromJson }}
{{- if $cluster }}{{ $_ := set $components "provision" dict }}{{ end }}
{{- range $name, $settings := $components }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "chancery.metadata" (list $ $name) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "chancery.selector" (list $ $name) | nindent 6 }}
  policyTypes: [Ingress, Egress]
  # A rule with no peers would admit everyone, so it is left out.
  ingress:
    {{- if and $policy.gatewayFrom (eq $name (include "chancery.front" $)) }}
    - {from: {{ toJson $policy.gatewayFrom }}, ports: [{port: 7700}]}
    {{- end }}
    {{- if and $policy.metricsFrom $cluster (ne $name "provision") }}
    - {from: {{ toJson $policy.metricsFrom }}, ports: [{port: 9464}]}
    {{- end }}
  egress:
    {{- include "chancery.items" $policy.egress | nindent 4 }}
    {{- if and $cluster $.Values.nats.inNamespace }}
    - {to: [{podSelector: {{ toJson $nodes }}}], ports: [{port: 4222}]}
    {{- else if $cluster }}
    {{- include "chancery.items" $policy.nats | nindent 4 }}
    {{- end }}
    {{- if and $cluster (not (has $name (list "gateway" "provision"))) }}
    {{- include "chancery.items" $policy.postgres | nindent 4 }}
    {{- end }}
    {{- if $settings.outbound }}
    {{- include "chancery.items" $policy.outbound | nindent 4 }}
    {{- end }}
{{- end }}
{{- if and $cluster .Values.nats.inNamespace }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "chancery.metadata" (list . "nats") | nindent 2 }}
spec:
  podSelector: {{ toJson $nodes }}
  policyTypes: [Ingress]
  # The monitor port has no login, so it is left to the kubelet, which no policy holds back.
  ingress:
    - {from: [{podSelector: {{ toJson $nodes }}}], ports: [{port: 6222}]}
    - ports: [{port: 4222}]
      from:
        - podSelector:
            matchLabels:
              {{- include "chancery.release" . | nindent 14 }}
        {{- include "chancery.items" $policy.natsFrom | nindent 8 }}
{{- end }}
{{- end }}
