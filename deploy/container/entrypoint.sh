#!/bin/sh
# Gives Glovebox what a container runtime withholds from a container that is not privileged, and
# then runs it. No failure here is fatal: the server names what it lacks, or refuses to start.

# AppArmor cannot tell what the newer mount calls mount.
export LIBMOUNT_FORCE_MOUNT2=always

warn() {
  echo "entrypoint: cannot $1" >&2
}

# Runtimes cover parts of /proc, and Linux lets a jail mount its own only where one is whole. This
# one is in a folder that only root can enter.
mount_whole_proc() {
  mkdir -m 700 /dev/.glovebox && mkdir /dev/.glovebox/proc &&
    mount -n -t proc -o nosuid,nodev,noexec proc /dev/.glovebox/proc
}

# They mount the container's own cgroups read-only.
unlock_cgroups() {
  for folder in $(findmnt --noheadings --list --types cgroup,cgroup2 --options ro --output TARGET); do
    mount -n -o remount,bind,rw,nosuid,nodev,noexec "$folder" || return
  done
}

# In version 2, a cgroup that holds a process cannot limit its children. The server would move out
# by itself, but not while an init or a health check is there too.
vacate_cgroup() {
  [ -f /sys/fs/cgroup/cgroup.controllers ] && [ -z "$GLOVEBOX_JAIL_CGROUP_PARENT" ] || return 0
  own=/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)
  mkdir -p "$own/server" || return
  export GLOVEBOX_JAIL_CGROUP_PARENT="${own%/}"
  for _ in 1 2 3 4 5; do
    while read -r process; do
      echo "$process" >"$own/server/cgroup.procs"
    done <"$own/cgroup.procs"
    echo +memory >"$own/cgroup.subtree_control" && return
  done 2>/dev/null
}

# The node opens only where the runtime allows the device, so one Compose file suits every host.
make_kvm() {
  [ -e /dev/kvm ] || ! grep -qs '^232 kvm$' /proc/misc || mknod -m 600 /dev/kvm c 10 232
}

if [ "$1" = serve ] || [ "$1" = doctor ] || [ "$1" = selftest ]; then
  mount_whole_proc || warn "mount a whole /proc, which jails need"
  { unlock_cgroups && vacate_cgroup; } || warn "make cgroups, which limit each sandbox"
  [ "$GLOVEBOX_BACKEND" = jail ] || make_kvm || warn "make /dev/kvm"
fi

if [ -n "$GLOVEBOX_STORE_DATABASE_URL" ] && [ -z "$GLOVEBOX_FLEET_ADVERTISE" ]; then
  addresses=$(hostname --all-ip-addresses)
  export GLOVEBOX_FLEET_ADVERTISE="${addresses%% *}"
fi

exec glovebox "$@"
