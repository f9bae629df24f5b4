{{- if eq .Values.mode "cluster" }}
{{- range $name, $settings := include "chancery.components" . | fromJson }}
{{- $component := list $ $name }}
{{- $embeds := and (eq $name "memory") $.Values.fetchEmbedder }}
{{- if and (eq $name "tools") (gt (int $settings.replicas) 1) (not $.Values.volume.existingClaim) (ne $.Values.volume.accessMode "ReadWriteMany") }}
  {{- fail "the replicas of tools share their files: set volume.accessMode to ReadWriteMany, or services.tools.replicas to 1" }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "chancery.metadata" $component | nindent 2 }}
spec:
  {{- if not (and (eq $name "session") $.Values.autoscaling.enabled) }}
  replicas: {{ int $settings.replicas }}
  {{- end }}
  {{- if and (eq $name "tools") (ne $.Values.volume.accessMode "ReadWriteMany") }}
  # A new pod on another node would wait for ever for the old one's volume.
  strategy: {type: Recreate}
  {{- else }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  {{- end }}
  selector:
    matchLabels:
      {{- include "chancery.selector" $component | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "chancery.selector" $component | nindent 8 }}
      annotations:
        checksum/config: {{ include "chancery.config" $ | sha256sum | quote }}
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      {{- include "chancery.pod" (list $ $settings) | nindent 6 }}
      {{- if has $name (list "tools" "mcp") }}
      # These start other programs, whose orphans the pause container then reaps.
      shareProcessNamespace: true
      {{- end }}
      # A service drains for up to 8 s, the gateway after its pause.
      terminationGracePeriodSeconds: 20
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "chancery.selector" $component | nindent 14 }}
      {{- if $embeds }}
      initContainers:
        {{- include "chancery.fetchEmbedder" (list $ $settings) | nindent 8 }}
      {{- end }}
      containers:
        - name: chancery
          {{- include "chancery.container" (list $ $settings) | nindent 10 }}
          args:
            - serve
            - {{ $name }}
            - --metrics-listen=0.0.0.0:9464
            {{- if eq $name "gateway" }}
            - --listen=0.0.0.0:7700
          # Proxies go on sending requests for a moment after a pod is told to end.
          lifecycle: {preStop: {sleep: {seconds: 5}}}
            {{- end }}
          env:
            - {name: CHANCERY_DATA, value: /etc/chancery}
            - {name: CHANCERY_CONFIG, value: /etc/chancery.toml}
            - {name: CHANCERY_HEALTH_FILE, value: /tmp/health}
            {{- include "chancery.items" $settings.env | nindent 12 }}
          envFrom: {{ toJson $settings.envFrom }}
          ports:
            - {name: metrics, containerPort: 9464}
            {{- if eq $name "gateway" }}
            - {name: http, containerPort: 7700}
            {{- end }}
          # Not the gateway's /readyz, which would take every gateway away when one other service is down.
          readinessProbe:
            exec:
              command: [sh, -c, "find /tmp/health -newermt '10 seconds ago' | grep -q ."]
            periodSeconds: 5
            timeoutSeconds: 3
          # Not the health file, which would restart every pod when the bus is down.
          livenessProbe:
            httpGet: {path: /metrics, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - {name: config, mountPath: /etc/chancery.toml, subPath: chancery.toml, readOnly: true}
            - {name: credentials, mountPath: /etc/chancery/secrets, readOnly: true}
            - {name: authorities, mountPath: /etc/chancery/tls, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if eq $name "session" }}
            - {name: run, mountPath: /etc/chancery/run}
            {{- else if eq $name "tools" }}
            - {name: files, mountPath: /srv/files}
            {{- else if $embeds }}
            - {name: embedder, mountPath: /srv/embedder, readOnly: true}
            {{- end }}
            {{- include "chancery.items" $settings.volumeMounts | nindent 12 }}
      volumes:
        - {name: config, configMap: {name: {{ include "chancery.name" $ }}-config}}
        - {name: credentials, secret: {secretName: chancery-{{ $name }}, defaultMode: 288}} # 0440
        - {name: authorities, secret: {secretName: chancery-authorities}}
        - {name: tmp, emptyDir: {}}
        {{- if eq $name "session" }}
        # It outlasts a crash of the container, so a message that causes one becomes a dead letter.
        - {name: run, emptyDir: {}}
        {{- else if eq $name "tools" }}
        - {name: files, persistentVolumeClaim: {claimName: {{ include "chancery.claim" $ | quote }}}}
        {{- else if $embeds }}
        - {name: embedder, emptyDir: {}}
        {{- end }}
        {{- include "chancery.items" $settings.volumes | nindent 8 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "chancery.metadata" $component | nindent 2 }}
spec:
  maxUnavailable: 1
  # Or no node could be drained while the bus is down.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "chancery.selector" $component | nindent 6 }}
{{- end }}
{{- end }}
