apiVersion: v1
kind: Service
metadata:
  {{- include "chancery.metadata" (list . "gateway") | nindent 2 }}
spec:
  selector:
    {{- include "chancery.selector" (list . (include "chancery.front" .)) | nindent 4 }}
  ports:
    - {name: http, port: 7700, targetPort: http}
{{- with .Values.ingress }}
{{- if .host }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "chancery.metadata" (list $ "gateway") | nindent 2 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecret }}
  tls:
    - {hosts: [{{ quote .host }}], secretName: {{ quote .tlsSecret }}}
  {{- end }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ include "chancery.name" $ }}-gateway, port: {name: http}}
{{- end }}
{{- end }}
