# One server. Its first start prints the URL and the key.
#
#   docker compose --file deploy/container/compose.yaml up
#
# ADDRESS is the host's address to serve on. APPARMOR=glovebox-server confines the container, on a
# host that has loaded deploy/apparmor/glovebox.
name: glovebox

services:
  glovebox:
    image: glovebox
    pull_policy: never
    build:
      context: ../..
      dockerfile: deploy/container/Containerfile
    restart: unless-stopped
    # sessions.drain_s, and 45 s more.
    stop_grace_period: 65s
    environment:
      GLOVEBOX_VIEWER_ADVERTISE: ${ADDRESS:-127.0.0.1}
    ports:
      - ${ADDRESS:-127.0.0.1}:7878:7878/tcp
      - ${ADDRESS:-127.0.0.1}:7878:7878/udp
    volumes:
      - data:/var/lib/glovebox
    healthcheck:
      test: curl --fail --silent --insecure "$$(cat /var/lib/glovebox/server.url)/healthz"
      interval: 10s
      start_period: 2m

    read_only: true
    tmpfs:
      - /tmp
    cgroup: private
    cap_drop: [ALL]
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER, KILL, MKNOD, SETGID, SETUID, SYS_ADMIN]
    # /dev/kvm, where the host has it.
    device_cgroup_rules:
      - c 10:232 rwm
    # The default profiles forbid building a sandbox's root.
    security_opt:
      - no-new-privileges=true
      - seccomp=./seccomp.json
      - apparmor=${APPARMOR:-unconfined}
      - label=disable

volumes:
  data:
