# Every option of a fleet on KVM.
image:
  repository: registry.example/glovebox
  digest: sha256:0000000000000000000000000000000000000000000000000000000000000000
  pullSecrets: [registry]
secretName: glovebox
fleet:
  blobsUrl: s3://bucket/glovebox
settings:
  public_url: https://glovebox.example
  sessions: {max: 40, drain_s: 900, retention_s: 2592000}
  network: {deny: ["*.internal.example"]}
  tiers: {high: {timeout_s: 20}}
policy: |
  [tenants.research]
env:
  - {name: AWS_REGION, value: eu-west-1}
envFrom:
  - secretRef: {name: turn}
guestImage:
  persistentVolumeClaim: {claimName: guest-images}
persistence:
  storageClassName: local
seccompProfile: {type: Localhost, localhostProfile: glovebox.json}
appArmorProfile: {type: Localhost, localhostProfile: glovebox-server}
serviceAccount:
  annotations: {role.example/name: glovebox}
service:
  type: LoadBalancer
  annotations: {balancer.example/internal: "true"}
ingress:
  host: glovebox.example
  className: public
  tlsSecretName: glovebox-tls
  annotations: {ingress.example/read-timeout: "3600"}
networkPolicy:
  clients:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: agents}
podMonitor:
  enabled: true
  labels: {release: prometheus}
autoscaling:
  enabled: true
nodeSelector: {pool: metal}
tolerations:
  - {key: metal, operator: Exists}
affinity:
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 1
        preference:
          matchExpressions: [{key: large, operator: Exists}]
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: topology.kubernetes.io/zone
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {app.kubernetes.io/name: glovebox}
priorityClassName: important
podAnnotations: {team.example/owner: platform}
podLabels: {team: platform}
volumes:
  - {name: authorities, configMap: {name: authorities}}
volumeMounts:
  - {name: authorities, mountPath: /etc/authorities}
