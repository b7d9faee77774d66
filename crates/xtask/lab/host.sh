#!/bin/bash
# Makes the emulated host an ordinary one, with KVM and cgroup v2, and runs the lab's command.
export PATH=/opt/bin:/usr/sbin:/usr/bin:/opt/postgres/bin HOME=/tmp LANG=C.UTF-8

prepare() {
  mount -t proc proc /proc &&
    mount -t sysfs sysfs /sys &&
    mount -t cgroup2 cgroup2 /sys/fs/cgroup &&
    mount -t tmpfs -o size=80% tmpfs /tmp &&
    mount --mkdir -t tmpfs tmpfs /dev/shm &&
    ln -s /proc/self/fd /dev/fd &&
    modprobe kvm-amd &&
    chmod 666 /dev/kvm &&
    /opt/bin/busybox ip link set lo up &&
    /opt/bin/busybox hostname lab &&
    cd /opt/tests || return
}

prepare && bash /opt/command.sh </dev/null 2>&1 | cat
status=${PIPESTATUS[0]}
# The third disk carries files out.
if [[ -d /tmp/out ]]; then tar --create --file /dev/vdc --directory /tmp/out .; fi
sync
echo "lab: exit status $status"
/opt/bin/busybox reboot -f
