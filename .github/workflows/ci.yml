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
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # the wheel's test installs from a clone of this checkout
          persist-credentials: false
      - uses: actions/setup-python@v6
        id: newest
        with:
          python-version: "3.14"
          update-environment: false
      - uses: actions/setup-python@v6
        id: oldest
        with:
          python-version: "3.11"
      - name: Allow the user namespaces that Codex's sandbox and the login tests need
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: sudo bash .ci/programs
      - run: make lint test test-slow
      - run: make test-wheel test-login test-old-codex
      - run: make test-installs
        env:
          NEWEST_PYTHON: ${{ steps.newest.outputs.python-path }}
          OLDEST_PYTHON: ${{ steps.oldest.outputs.python-path }}

  macos:
    runs-on: macos-15
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - run: bash .ci/programs
      - run: make test-wheel
      - run: make test
