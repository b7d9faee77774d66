# The values that have no default.
image:
  repository: registry.example/glovebox
secretName: glovebox
fleet:
  blobsUrl: s3://bucket/glovebox
