# The starter: one pod that runs `chancery up` on a volume. values-cluster.yaml makes a cluster. See docs/kubernetes.md.
mode: starter

image:
  # Required: where you pushed the image that the Dockerfile builds.
  repository: ""
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The configuration file, as TOML. The chart fills in the paths of its volumes and, with an Ingress, `http.public_url`.
config: ""

# For every pod. The same key under `starter` or `services.NAME` replaces it whole.
defaults:
  # Only for a cluster's services.
  replicas: 2
  # Turns off the container runtime's defaults that keep the pod from making a container for each command.
  sandbox: false
  # Gives the pod `networkPolicy.outbound`.
  outbound: false
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 1Gi}
  env: []
  envFrom: []
  volumes: []
  volumeMounts: []
  nodeSelector: {}
  tolerations: []

starter:
  sandbox: true
  outbound: true
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 4Gi}

# Only for a cluster.
services:
  identity: {outbound: true}
  registry: {}
  receipts: {outbound: true}
  tools:
    sandbox: true
    outbound: true
    # A pod is delegated no cgroup, so this bounds a replica's commands together.
    resources:
      requests: {cpu: 250m, memory: 256Mi}
      limits: {memory: 4Gi}
  permissions: {outbound: true}
  llm: {outbound: true}
  memory: {outbound: true}
  skills: {}
  session: {}
  scheduler: {outbound: true}
  gateways: {outbound: true}
  mcp: {outbound: true}
  gateway: {}

# The starter's data directory, or the files that a cluster's `tools` replicas share. Uninstalling keeps it.
volume:
  existingClaim: ""
  storageClass: ""
  accessMode: ReadWriteOnce
  size: 10Gi

# Downloads the embedder whenever a pod that runs `memory` starts. Without one, search goes by words.
fetchEmbedder: false

nats:
  # The starter copies nats-server out of this.
  image: nats:2.15.1-alpine
  # Whether a cluster's nodes are those of nats-values.yaml, in this namespace. It decides only the network policies.
  inNamespace: true

ingress:
  # There is an Ingress if this is set.
  host: ""
  className: ""
  # False only if people reach the host over plain HTTP.
  https: true
  # Empty if the controller, or what is in front of it, has the certificate.
  tlsSecret: ""
  annotations:
    # An event stream must not be held back, and a request with ?wait is silent until it is answered.
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-read-timeout: "3600"
    # The gateway has its own limits.
    nginx.ingress.kubernetes.io/proxy-body-size: "0"
    nginx.ingress.kubernetes.io/proxy-request-buffering: "off"
    # A sign-in link's code is in its query.
    nginx.ingress.kubernetes.io/enable-access-log: "false"

# Scales a cluster's `session` on chancery_queue_waiting, which an adapter must serve as an external metric.
autoscaling:
  enabled: false
  maxReplicas: 8
  waitingPerReplica: 50

networkPolicy:
  enabled: false
  # Who may connect, as the peers of a NetworkPolicy. An empty list admits no one.
  gatewayFrom: []
  metricsFrom: []
  # Besides Chancery's own pods.
  natsFrom: []
  # Egress rules for every pod. Add `to` to narrow them, and a rule for a collector of traces.
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
  # Egress rules to a cluster's database, and to its nodes unless `nats.inNamespace` is set.
  postgres:
    - ports: [{port: 5432}]
  nats:
    - ports: [{port: 4222}]
  # Egress rules for the pods that call models, platforms and the web: all but where clouds serve a node's credentials.
  outbound:
    - to:
        - ipBlock: {cidr: 0.0.0.0/0, except: [169.254.0.0/16]}
        - ipBlock: {cidr: "::/0", except: ["fe80::/10", "fd00:ec2::/32"]}
