#!/bin/bash
# Runs the code that arrives on descriptor 3, and tells of it on descriptor 4.

echo '{"ready":true}' >&4
while trap '' INT && read -r __mode __length <&3; do
  LC_ALL=C IFS= read -r -N "$__length" __code <&3
  printf '%s' "$__code" >/tmp/main.sh
  trap - INT
  [[ $__mode == cell ]] || exec /bin/bash /tmp/main.sh 3<&- 4>&-
  trap 'return 130 2>/dev/null' INT
  # shellcheck source=/dev/null
  source /tmp/main.sh 3<&- 4>&-
  echo "{\"done\":$?}" >&4
done
