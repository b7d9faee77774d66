#!/bin/sh
# Runs $SERVER with no capability but $CAPABILITIES and no way to gain one, where the only files that
# can be written are /tmp, the folder $DATA and the kernel's own.
set -eu
if [ -z "${UNSHARED:-}" ]; then
  UNSHARED=1 exec unshare --mount --propagation private "$0" "$@"
fi
mount -n --bind "$DATA" "$DATA"
mount -n --bind /tmp /tmp
mount -n -o remount,bind,ro /
exec setpriv --no-new-privs --inh-caps -all --bounding-set "-all$CAPABILITIES" "$SERVER" "$@"
