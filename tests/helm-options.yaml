# For tests/helm-check: takes the branches of the templates that the starter's and the cluster's values leave out.
image: {tag: check, pullSecrets: [pull]}
config: |
  [tools]
  timeout_seconds = 45

  [http]
  trusted_proxies = ["10.0.0.0/8"]

  [[rules]]
  tool = "fs_write"
  decision = "allow"
defaults:
  env: [{name: CHANCERY_LOG, value: debug}]
  volumes: [{name: extra, configMap: {name: extra}}]
  volumeMounts: [{name: extra, mountPath: /etc/extra}]
  nodeSelector: {pool: agents}
  tolerations: [{key: agents, operator: Exists}]
services:
  llm: {envFrom: [{secretRef: {name: model-keys}}]}
  tools: {replicas: 1}
  mcp: {sandbox: true}
volume: {storageClass: fast, accessMode: ReadWriteOnce}
fetchEmbedder: true
nats: {inNamespace: false}
ingress: {host: agents.example.org, className: nginx, tlsSecret: agents-tls}
autoscaling: {enabled: false}
networkPolicy:
  enabled: true
  gatewayFrom: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ingress}}}]
  metricsFrom: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
