name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    # The check installs Debian's packages, mounts, and makes namespaces and loop devices.
    container:
      image: golang:1.26-bookworm
      options: --privileged --init --cgroupns=host
      volumes:
        - /dev:/dev
        # The tests' overlays cannot have their upper layers on the container's own.
        - /tmp
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run
