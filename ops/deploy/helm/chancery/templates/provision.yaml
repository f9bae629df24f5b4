{{- if eq .Values.mode "cluster" }}
{{- $settings := set (deepCopy .Values.defaults) "sandbox" false }}
# Not a hook: `helm install --wait` would wait for the services first, and they wait for the streams.
apiVersion: batch/v1
kind: Job
metadata:
  # A Job cannot be changed, so each revision has a new one, also under tools that count no revisions.
  name: {{ include "chancery.name" . }}-provision-{{ list .Release.Revision .Chart.Version .Values | toJson | sha256sum | trunc 8 }}
  labels:
    {{- include "chancery.selector" (list . "provision") | nindent 4 }}
spec:
  backoffLimit: 10
  template:
    metadata:
      labels:
        {{- include "chancery.selector" (list . "provision") | nindent 8 }}
    spec:
      {{- include "chancery.pod" (list . $settings) | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: chancery
          {{- include "chancery.container" (list . $settings) | nindent 10 }}
          args: [cluster, provision]
          env:
            - {name: CHANCERY_DATA, value: /etc/chancery}
            - {name: CHANCERY_CONFIG, value: /etc/chancery.toml}
          volumeMounts:
            - {name: config, mountPath: /etc/chancery.toml, subPath: chancery.toml, readOnly: true}
            - {name: credentials, mountPath: /etc/chancery/cluster.json, subPath: cluster.json, readOnly: true}
            - {name: credentials, mountPath: /etc/chancery/secrets/installation.json, subPath: installation.json, readOnly: true}
            - {name: authorities, mountPath: /etc/chancery/tls, readOnly: true}
      volumes:
        - {name: config, configMap: {name: {{ include "chancery.name" . }}-config}}
        - {name: credentials, secret: {secretName: chancery-provision, defaultMode: 288}} # 0440
        - {name: authorities, secret: {secretName: chancery-authorities}}
{{- end }}
