{{- if eq .Values.mode "starter" }}
{{- $settings := (include "chancery.components" . | fromJson).starter }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "chancery.metadata" (list . "starter") | nindent 2 }}
spec:
  replicas: 1
  # A data directory takes one `up` at a time.
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "chancery.selector" (list . "starter") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "chancery.selector" (list . "starter") | nindent 8 }}
      annotations:
        checksum/config: {{ include "chancery.config" . | sha256sum | quote }}
    spec:
      {{- include "chancery.pod" (list . $settings) | nindent 6 }}
      # The pause container then reaps orphans.
      shareProcessNamespace: true
      # `up` takes at most 27 s to stop.
      terminationGracePeriodSeconds: 35
      initContainers:
        # Chancery's image has no nats-server.
        - name: nats-server
          image: {{ quote .Values.nats.image }}
          command: [sh, -c, 'cp "$(command -v nats-server)" /opt/nats/']
          resources: {{ toJson $settings.resources }}
          {{- include "chancery.confinement" false | nindent 10 }}
          volumeMounts:
            - {name: nats-server, mountPath: /opt/nats}
        {{- if .Values.fetchEmbedder }}
        {{- include "chancery.fetchEmbedder" (list . $settings) | nindent 8 }}
        {{- end }}
      containers:
        - name: chancery
          {{- include "chancery.container" (list . $settings) | nindent 10 }}
          # Whoever reads the pod's log could otherwise sign in as the owner.
          args: [up, --listen, "0.0.0.0:7700", --no-sign-in-link]
          env:
            # Beneath the mount, so that `up` makes the folder and it is private.
            - {name: CHANCERY_DATA, value: /var/lib/chancery/data}
            - {name: CHANCERY_CONFIG, value: /etc/chancery.toml}
            - {name: CHANCERY_NATS_SERVER, value: /opt/nats/nats-server}
            {{- include "chancery.items" $settings.env | nindent 12 }}
          envFrom: {{ toJson $settings.envFrom }}
          ports:
            - {name: http, containerPort: 7700}
          # `up` gives a child 10 minutes to recover its streams or migrate its store.
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 130
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          # Slower than `up`, which replaces a silent child within 30 s.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - {name: config, mountPath: /etc/chancery.toml, subPath: chancery.toml, readOnly: true}
            - {name: data, mountPath: /var/lib/chancery}
            - {name: nats-server, mountPath: /opt/nats, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.fetchEmbedder }}
            - {name: embedder, mountPath: /srv/embedder, readOnly: true}
            {{- end }}
            {{- include "chancery.items" $settings.volumeMounts | nindent 12 }}
      volumes:
        - {name: config, configMap: {name: {{ include "chancery.name" . }}-config}}
        - {name: data, persistentVolumeClaim: {claimName: {{ include "chancery.claim" . | quote }}}}
        - {name: nats-server, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        {{- if .Values.fetchEmbedder }}
        - {name: embedder, emptyDir: {}}
        {{- end }}
        {{- include "chancery.items" $settings.volumes | nindent 8 }}
{{- end }}
