#!/usr/bin/env bash
# Runs PostgreSQL on ADDRESS:5432 with its data in FOLDER, until standard input ends.
# It prints a line once it answers. Its user is glovebox, whose password is test-password.
set -euo pipefail
folder=$1 address=$2
for programs in /usr/lib/postgresql/*/bin; do PATH=$programs:$PATH; done

as_owner=()
mkdir -p "$folder"
if [ "$(id -u)" = 0 ]; then
  chown nobody "$folder"
  as_owner=(setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups)
fi
cd "$folder"
if [ ! -e data ]; then
  echo test-password >password
  chmod 644 password
  "${as_owner[@]}" initdb --no-sync --encoding UTF8 --locale C.UTF-8 --username glovebox \
    --pwfile password --auth scram-sha-256 data >log
  echo 'host all all samenet scram-sha-256' >>data/pg_hba.conf
fi
"${as_owner[@]}" postgres -D data -h "$address" -p 5432 -k '' -c shared_buffers=32MB \
  -c shared_preload_libraries=pg_stat_statements >>log 2>&1 &
server=$!
trap 'kill -INT "$server"; wait' EXIT
until pg_isready --quiet --host "$address" --port 5432; do
  kill -0 "$server" || { cat log >&2 && exit 1; }
  sleep 0.05
done
echo ready
cat >/dev/null
