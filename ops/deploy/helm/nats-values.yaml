# Values for the official NATS chart, as a release of its own. See docs/kubernetes.md.
# The chart runs the pods. Their configuration is that of `chancery cluster init`, from the Secret chancery-nats.

# The nodes' certificates and the keys of that Secret depend on the first, and the network policies on the second.
fullnameOverride: chancery-nats
nameOverride: chancery-nats

config:
  cluster: {enabled: true, replicas: 3}
  jetstream:
    enabled: true
    fileStore:
      pvc: {size: 20Gi}
  merge:
    # nats-server takes these paths from the folder of the chart's own file.
    accounts$include: ../chancery/accounts.conf
    node$include: ../chancery/node.conf
  # node.conf has these.
  patch:
    - {op: remove, path: /server_name}
    - {op: remove, path: /port}
    - {op: remove, path: /cluster}
    - {op: remove, path: /jetstream}

container:
  image: {tag: 2.15.1-alpine}
  resources:
    requests: {cpu: 250m, memory: 512Mi}
  merge:
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
  # The pods share one template, so each picks its own files by its name.
  patch:
    - op: add
      path: /volumeMounts/-
      value: {name: chancery, mountPath: /etc/chancery/accounts.conf, subPath: accounts.conf, readOnly: true}
    - op: add
      path: /volumeMounts/-
      value: {name: chancery, mountPath: /etc/chancery/node.conf, subPathExpr: $(POD_NAME).conf, readOnly: true}
    - op: add
      path: /volumeMounts/-
      value: {name: chancery, mountPath: /etc/chancery/node.pem, subPathExpr: $(POD_NAME).pem, readOnly: true}
    - op: add
      path: /volumeMounts/-
      value: {name: chancery, mountPath: /etc/chancery/node.key, subPathExpr: $(POD_NAME).key, readOnly: true}
    - op: add
      path: /volumeMounts/-
      value: {name: chancery, mountPath: /etc/chancery/ca.pem, subPath: ca.pem, readOnly: true}

podTemplate:
  topologySpreadConstraints:
    # Two nodes on one machine would take the quorum with it.
    kubernetes.io/hostname: {maxSkew: 1, whenUnsatisfiable: DoNotSchedule}
  merge:
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
  patch:
    - op: add
      path: /spec/volumes/-
      value: {name: chancery, secret: {secretName: chancery-nats, defaultMode: 288}} # 0440

# A file that is mounted by itself never changes under a running pod.
reloader: {enabled: false}
# It would have no login.
natsBox: {enabled: false}
