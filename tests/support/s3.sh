#!/usr/bin/env bash
# Runs SeaweedFS's S3 on ADDRESS:8333 with its data in FOLDER, until standard input ends.
# It prints a line once the bucket glovebox can be written to, with the keys below.
set -euo pipefail
folder=$1 address=$2
export AWS_ACCESS_KEY_ID=test-access AWS_SECRET_ACCESS_KEY=test-secret

mkdir -p "$folder"
cd "$folder"
weed server -dir . -ip "$address" -ip.bind "$address" -master.peers none -master.telemetry=false \
  -master.volumeSizeLimitMB 64 -volume.max 64 -volume.minFreeSpace 0 -filer.localSocket filer.sock \
  -s3 -s3.localSocket s3.sock -s3.port.iceberg 0 >>log 2>&1 &
server=$!
# Asked nicely, it takes half a minute.
trap 'kill -KILL "$server"; wait 2>/dev/null' EXIT
put() {
  curl --silent --fail --noproxy '*' --max-time 5 --output /dev/null --request PUT \
    --aws-sigv4 aws:amz:us-east-1:s3 --user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" \
    --header 'x-amz-content-sha256: UNSIGNED-PAYLOAD' "http://$address:8333/$1" "${@:2}"
}
until put glovebox || true; put glovebox/ready --data ready; do
  kill -0 "$server" || { tail log >&2 && exit 1; }
  sleep 0.1
done
echo ready
cat >/dev/null
