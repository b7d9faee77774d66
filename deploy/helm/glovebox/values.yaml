image:
  # Required: where you pushed the build of deploy/container/Containerfile.
  repository: ""
  # The chart's appVersion, unless one of these is set.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# Required: a Secret with these keys.
#   api-key                the administrator's key
#   master-key             64 hexadecimal digits
#   database-url           for a fleet: postgres://user:password@host/database?sslmode=verify-full
#   aws-access-key-id      for S3, unless the pod has a role
#   aws-secret-access-key
#   metrics-key            for podMonitor: a key with the scope `metrics`
secretName: ""

fleet:
  # With false, there is one server, whose records are in SQLite on its own volume.
  enabled: true
  # Required for a fleet: s3://bucket/prefix. Set AWS_REGION and AWS_ENDPOINT in `env`.
  blobsUrl: ""
  # Without autoscaling.
  replicas: 2

# firecracker, which refuses to start without KVM, or jail, which shares the pod's kernel.
backend: firecracker

kvm:
  # The resource of the device plugin that gives a pod /dev/kvm. The chart installs none. A hostPath
  # would not do, since the runtime denies the device to a container that is not privileged.
  resource: devices.kubevirt.io/kvm

# Such as gVisor's or Kata's, usually with `backend: jail`. docs/deployment.md has their limits.
runtimeClassName: ""

# With false, the pod's root is nobody on the node. Only for jails, which then have no limits unless
# the runtime delegates cgroups.
hostUsers: true

# A runtime's defaults forbid building a sandbox's root. Where the nodes have
# deploy/container/seccomp.json and deploy/apparmor/glovebox, name those:
#   seccompProfile: {type: Localhost, localhostProfile: glovebox.json}
#   appArmorProfile: {type: Localhost, localhostProfile: glovebox-server}
seccompProfile:
  type: Unconfined
appArmorProfile:
  type: Unconfined

# The configuration file. The chart itself sets the listeners, the backend, the keys and the fleet.
settings:
  sessions:
    max: 16
    pool: 2
    # How long a pod that is replaced or scaled away lets its sessions go on.
    # A session's default lifetime, so that an upgrade ends none. An empty pod stops at once.
    drain_s: 3600

# The policy file's text. A change reaches running pods, and restarts none.
policy: ""

# More variables of the container.
env: []
envFrom: []

# A volume source with guest images, to use instead of the container's own.
guestImage: {}

# Enough for settings.sessions.max. A session may take limits.memory_mb, and most take far less.
# Near a memory limit here, new sessions get 429, and one that keeps growing is killed.
resources:
  requests:
    cpu: 4
    memory: 16Gi

# The data folder. Paused microVMs are there, and come back only to the pod of the same name.
persistence:
  enabled: true
  size: 64Gi
  storageClassName: ""

webrtc:
  # Where viewers send UDP.
  #   hostPort  the node's address, so each node has at most one pod
  #   podIP     the pod's address, for viewers or a TURN server that can reach it
  #   none      nowhere, and video goes over WebSockets
  expose: hostPort
  port: 7878

service:
  type: ClusterIP
  port: 7878
  annotations: {}

# There is one if `host` is set. It must pass WebSockets, and let a request wait for an hour.
ingress:
  host: ""
  className: ""
  tlsSecretName: ""
  annotations: {}

networkPolicy:
  enabled: true
  # Who may use the API: add your agents, the ingress controller and Prometheus.
  clients:
    - podSelector: {}
  # Who may send WebRTC. With none, anyone.
  viewers: []
  # Whether TCP may go to public addresses.
  public: true
  # Rules for what else the pods reach: the database, and S3, Vault, a proxy, a collector or the
  # source of the pod's role where those have private addresses.
  egress:
    - ports:
        - port: 5432

disruptionBudget:
  enabled: true
  maxUnavailable: 1

# It needs an adapter that serves `metric` for pods in custom.metrics.k8s.io.
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 100
  metric: glovebox_places_used
  # The share of settings.sessions.max to keep in use.
  targetPercent: 70
  # Taking a pod away ends the sessions that outlast its drain.
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 900
      policies:
        - {type: Percent, value: 10, periodSeconds: 300}

# For the Prometheus operator.
podMonitor:
  enabled: false
  interval: 15s
  labels: {}

serviceAccount:
  # Such as the one that gives the pod a role for S3.
  annotations: {}

updateStrategy:
  type: RollingUpdate

nodeSelector:
  kubernetes.io/arch: amd64
tolerations: []
affinity: {}
topologySpreadConstraints: []
priorityClassName: ""
podAnnotations: {}
podLabels: {}
volumes: []
volumeMounts: []
