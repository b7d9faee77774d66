#!/bin/bash
# Usage: unshare --mount enter.sh ROOT USER COMMAND...
# Becomes COMMAND, in a system that has nothing but ROOT. A chroot would not do: the kernel allows
# no user namespace in one.
set -euo pipefail
root=$1 user=$2
shift 2

mount --bind "$root" "$root"
cd "$root"
mount -t proc proc proc
mount -t sysfs -o ro sysfs sys
mount --rbind /sys/fs/cgroup sys/fs/cgroup
mount -t tmpfs -o mode=755 tmpfs dev
cp -a /dev/{null,zero,full,random,urandom,tty,fd,stdin,stdout,stderr} dev
mkdir -m 1777 dev/shm dev/pts
mount -t devpts -o ptmxmode=666 devpts dev/pts
ln -s pts/ptmx dev/ptmx

export PATH=/usr/sbin:/usr/bin:/sbin:/bin
pivot_root . mnt
hash -r
cd /
umount --lazy mnt

HOME=$(getent passwd "$user" | cut -d: -f6)
export HOME USER=$user PATH=$HOME/.cargo/bin:$PATH
exec setpriv --reuid "$user" --regid "$user" --init-groups -- "$@"
