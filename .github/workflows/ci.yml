name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    # Debian, because Ubuntu's chromium package is only a pointer to a snap.
    container:
      image: python:3.11-bookworm
      # The real hosts are containers themselves, on overlays of a volume.
      options: --privileged --volume /var/tmp --volume /tmp
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run
