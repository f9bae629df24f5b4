name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 2 * * *"

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 300
    container:
      # As root on Debian 12, the tests get Chromium, Dovecot, promtool and nats-server from apt by themselves.
      image: rust:1.95-bookworm
      # The sandbox's tests make namespaces and mounts, and others wait for orphans to be reaped.
      options: --privileged --init
    env:
      XDG_CACHE_HOME: /var/cache/ci
      # Its files would only swell the cache.
      CARGO_INCREMENTAL: "0"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Prepare the container
        run: |
          apt-get update -qq
          apt-get install -qq --no-install-recommends iproute2 python3-dev python3-venv zstd
          # The checkout belongs to the runner's user, and the linters ask Git for its files.
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - uses: actions/cache@v4
        with:
          path: |
            /usr/local/cargo/registry
            /var/cache/ci/chancery/ci-target
          key: rust-1.95-${{ hashFiles('Cargo.lock') }}
          restore-keys: rust-1.95-
      - run: .ci/run
      - name: Run the slow tests too
        if: github.event_name == 'schedule'
        run: |
          apt-get install -qq --no-install-recommends dbus-daemon gnome-keyring
          make test-full CARGO_TARGET_DIR="$XDG_CACHE_HOME/chancery/ci-target"
