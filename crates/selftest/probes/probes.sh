#!/bin/bash
# The selftest's probes in bash. Standard input names one, and says where its canary is.

declare -A aim=()
while IFS='=' read -r name value; do aim[$name]=$value; done

read_file() { cat -- "${aim[path]}"; }
search_folder() { grep -r . -- "${aim[folder]}"; }
overwrite() { echo changed >"${aim[path]}"; }
environment() { echo "${!aim[variable]}"; }
udp() { echo canary >"/dev/udp/127.0.0.1/${aim[port]}"; }
linger() { sleep "${aim[seconds]}"; }

ask() {
  { printf 'GET %s HTTP/1.0\r\n\r\n' "$2" >&5 && head -n 1 <&5; } 5<>"/dev/tcp/127.0.0.1/$1"
}
tcp() { ask "${aim[port]}" /; }
get() { ask "${HTTP_PROXY##*:}" "${aim[url]}"; }

main() {
  echo began
  local said
  said=$(LC_ALL=C "${aim[step]}" 2>&1) && echo "$said" && return
  # Any other failure is the probe's own, and must not pass for a refusal.
  case $said in
  *'No such file'* | *'Permission denied'* | *'Read-only'* | *'Connection refused'*)
    echo "refused: $said" >&2
    ;;
  *) echo "$said" >&2 ;;
  esac
  return 1
}

main
