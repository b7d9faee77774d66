# One server with SQLite, which runs jails and is not root on its node.
image:
  repository: registry.example/glovebox
secretName: glovebox
fleet:
  enabled: false
backend: jail
hostUsers: false
persistence:
  enabled: false
webrtc:
  expose: none
networkPolicy:
  enabled: false
