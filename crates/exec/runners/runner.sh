#!/bin/bash
# Runs the code that arrives on descriptor 3, and tells of it on descriptor 4.

__main=${TMPDIR:-/tmp}/main.sh

# After an interrupt, each function of the code returns instead of running its next command.
__unwind="[[ \${BASH_SOURCE[0]} != ${__main@Q} ]] || return 130"

echo '{"ready":true}' >&4
while trap '' INT && IFS=' ' read -r __mode __length <&3; do
  LC_ALL=C IFS= read -r -N "$__length" __code <&3
  printf '%s' "$__code" >|"$__main"
  trap - INT
  [[ $__mode == cell ]] || exec /bin/bash "$__main" 3<&- 4>&-
  set -o functrace
  trap 'trap "$__unwind" DEBUG' INT
  # The loop is for a stray `break` to leave.
  for _ in {1..1}; do
    # shellcheck source=/dev/null
    source "$__main" 3<&- 4>&-
  done
  echo "{\"done\":$?}" >&4
  trap - DEBUG
done
