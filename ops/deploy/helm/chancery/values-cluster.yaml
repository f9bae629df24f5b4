# A Deployment for each service. The Secrets, NATS and PostgreSQL come first: see docs/kubernetes.md.
mode: cluster

volume:
  accessMode: ReadWriteMany

autoscaling:
  enabled: true

networkPolicy:
  enabled: true
