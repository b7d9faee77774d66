# Runs the Firecracker suites with the official release, on GitHub's Linux runners, which have KVM.
name: Firecracker

on:
  workflow_dispatch:
  schedule:
    - cron: "17 3 * * 1"

permissions:
  contents: read

jobs:
  firecracker:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Install the release that the container has
        run: |
          argument() { sed -n "s/^ARG FIRECRACKER_$1=//p" deploy/container/Containerfile; }
          version=$(argument VERSION)
          archive=$RUNNER_TEMP/firecracker.tgz
          curl --fail --location --output "$archive" \
            "$(argument RELEASES)/$version/firecracker-$version-x86_64.tgz"
          echo "$(argument SHA256)  $archive" | sha256sum --check
          tar --extract --file "$archive" --directory "$RUNNER_TEMP"
          for name in firecracker jailer; do
            sudo install "$RUNNER_TEMP/release-$version-x86_64/$name-$version-x86_64" "/usr/local/bin/$name"
          done

      # Some tests run the server as an ordinary user, from a path that has no AppArmor profile.
      - name: Allow KVM and user namespaces
        run: |
          sudo chmod 666 /dev/kvm
          sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0

      - name: Build the server and the guest image
        run: |
          sudo apt-get update
          sudo apt-get install --yes debian-archive-keyring erofs-utils libnss3-tools mmdebstrap nasm
          cargo build --locked --release
          npm ci --prefix tests --ignore-scripts
          sudo target/release/glovebox image build

      - name: Run the selftest
        run: sudo target/release/glovebox selftest --backend firecracker --report report.json

      - name: Run the suites
        working-directory: tests
        run: |
          sudo env "PATH=$PATH" TEST_FULL=1 TEST_BACKEND=firecracker \
            TEST_BINARY="$GITHUB_WORKSPACE/target/release/glovebox" \
            GLOVEBOX_IMAGE_DIR=/var/lib/glovebox/images \
            node --test --test-concurrency=1 --test-reporter=spec \
            firecracker.test.js conformance.test.js microvm.test.js exec.test.js pause.test.js hibernation.test.js

      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: report
          path: report.json
          if-no-files-found: ignore
