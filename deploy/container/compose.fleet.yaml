# A fleet on one host, to try it out: two nodes, PostgreSQL and SeaweedFS. In this folder:
#
#   umask 077
#   openssl rand -hex 32 >master.key
#   for name in GLOVEBOX_API_KEY DATABASE_PASSWORD S3_PASSWORD; do
#     echo "$name=$(openssl rand -hex 32)"
#   done >.env
#   docker compose --file compose.fleet.yaml up
#
# The nodes are on the ports 7878 and 7880, and either takes any request.
name: glovebox-fleet

x-s3-login: &s3-login
  AWS_ACCESS_KEY_ID: glovebox
  AWS_SECRET_ACCESS_KEY: ${S3_PASSWORD:?see the top of compose.fleet.yaml}

x-settings: &settings
  <<: *s3-login
  AWS_ALLOW_HTTP: "true"
  AWS_ENDPOINT: http://blobs:8333
  AWS_REGION: us-east-1
  GLOVEBOX_API_KEY: ${GLOVEBOX_API_KEY:?see the top of compose.fleet.yaml}
  GLOVEBOX_SECRETS_KEY_FILE: /run/secrets/master-key
  GLOVEBOX_STORE_BLOBS_URL: s3://glovebox/blobs
  GLOVEBOX_STORE_DATABASE_URL:
    postgres://glovebox:${DATABASE_PASSWORD}@database/glovebox?sslmode=disable

x-node: &node
  extends:
    file: compose.yaml
    service: glovebox
  secrets: [master-key]
  networks: [default, storage]
  depends_on:
    database:
      condition: service_healthy
    bucket:
      condition: service_completed_successfully

services:
  node-1:
    <<: *node
    hostname: node-1
    environment: *settings

  node-2:
    <<: *node
    hostname: node-2
    # The first node builds the image.
    build: !reset null
    environment:
      <<: *settings
      GLOVEBOX_VIEWER_ADVERTISE: ${ADDRESS:-127.0.0.1}:7880
    ports: !override
      - ${ADDRESS:-127.0.0.1}:7880:7878/tcp
      - ${ADDRESS:-127.0.0.1}:7880:7878/udp
    volumes:
      - data-2:/var/lib/glovebox

  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: glovebox
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?see the top of compose.fleet.yaml}
    networks: [storage]
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username glovebox
      interval: 2s
      start_period: 1m

  blobs:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command: mini -dir=/data -ip=blobs -admin.ui=false -webdav=false
    environment: *s3-login
    networks: [storage]
    volumes:
      - blobs:/data

  # It ends once the bucket exists. curl is in Glovebox's image.
  bucket:
    image: glovebox
    pull_policy: never
    depends_on: [blobs]
    environment: *s3-login
    networks: [storage]
    entrypoint:
      - sh
      - -c
      - >-
        s3() { curl --fail --silent --show-error --aws-sigv4 aws:amz:us-east-1:s3
        --user "$$AWS_ACCESS_KEY_ID:$$AWS_SECRET_ACCESS_KEY" "$$@" http://blobs:8333/glovebox; };
        for _ in $$(seq 120); do s3 --head || s3 --request PUT && exit; sleep 1; done; exit 1

networks:
  storage:
    internal: true

secrets:
  master-key:
    file: master.key

volumes:
  data:
  data-2:
  database:
  blobs:
