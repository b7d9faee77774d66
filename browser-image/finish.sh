#!/bin/bash
# Runs inside the new root once its packages are installed. It leaves in /boot/glovebox what the
# host needs to boot it.
set -euo pipefail

out=/boot/glovebox
kernel=$(echo /boot/vmlinuz-*)
release=${kernel#/boot/vmlinuz-}
mkdir -p "$out/modules"

# Firecracker boots the bare kernel, whose place in the compressed one is in the boot header.
field() { od --address-radix=n --format="u$2" --skip-bytes="$1" --read-bytes="$2" "$kernel"; }
start=$((($(field 497 1) + 1) * 512 + $(field 584 4)))
length=$(($(field 588 4) - 4))
dd if="$kernel" of=/tmp/payload iflag=skip_bytes,count_bytes skip="$start" count="$length" status=none
for unpack in xzcat zstdcat lz4cat zcat; do
  "$unpack" </tmp/payload >"$out/vmlinux" 2>/dev/null && break
done
[[ $(head --bytes=4 "$out/vmlinux") == $'\x7fELF' ]]
mv "$kernel" "$out/vmlinuz"

# The modules that lead to the root and the host, numbered in the order that they load in.
modprobe --set-version "$release" --show-depends --all virtio_mmio virtio_pci virtio_blk \
  virtio_balloon vmw_vsock_virtio_transport crc32c_generic erofs |
  awk '$1 == "insmod" && !seen[$2]++ { print 10 + NR, $2 }' |
  while read -r number module; do
    xzcat --force "$module" >"$out/modules/$number-$(basename "$module" .xz)"
  done

# A font cache holds only while its folder's time is unchanged, and mmdebstrap sets recent times back.
# With a stale cache, every browser would read every font as it starts.
find -L /usr/share/fonts /usr/local/share/fonts -type d -exec touch --date=2000-01-01 {} +
fc-cache --force --system-only

# What a template reads before its snapshot, so that clones share it. The most useful comes first.
libraries() { ldd "$1" | grep --only-matching '/[^ ]*'; }
{
  cd /usr/lib/chromium
  libraries chromium-headless-shell
  find -L /etc/fonts /var/cache/fontconfig /usr/lib/locale /usr/share/fonts/truetype/{liberation,dejavu} -type f
  realpath headless_*.pak ./*.bin icudtl.dat lib{EGL,GLESv2,vk_swiftshader}.so libvulkan.so.1
  realpath chromium-headless-shell
  libraries chromium
  realpath resources.pak chrome_100_percent.pak locales/en-US.pak chromium
} | awk '!seen[$0]++' | while read -r file; do
  # Chromium's files differ between versions, and a missing one would fail every template.
  if [[ -f $file ]]; then echo "$file"; fi
done >/etc/glovebox-prefetch

dpkg-query --show --showformat '${Package} ${Version}\n' >"$out/versions"

echo 'agent:x:1000:1000::/home/agent:/bin/bash' >>/etc/passwd
echo 'agent:x:1000:' >>/etc/group
mkdir -p /home/agent
# Nothing of the machine that built it stays. Each guest gets an identity of its own.
rm -rf /boot/initrd.img-* /etc/apt/sources.list /tmp/payload
truncate --size=0 /etc/hostname /etc/machine-id /etc/resolv.conf
# An ordinary user must be able to pack every file, and systemd makes /etc/shadow with the mode 000.
find / -xdev -type f ! -perm -u+r -exec chmod u+r {} +
