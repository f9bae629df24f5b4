apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "chancery.metadata" (list . "config") | nindent 2 }}
data:
  chancery.toml: {{ include "chancery.config" . | toJson }}
