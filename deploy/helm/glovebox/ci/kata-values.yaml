# Jails, in a pod that is a virtual machine.
image:
  repository: registry.example/glovebox
secretName: glovebox
fleet:
  blobsUrl: s3://bucket/glovebox
backend: jail
runtimeClassName: kata
webrtc:
  expose: podIP
