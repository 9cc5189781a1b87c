name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  make:
    name: make ${{ matrix.targets }}
    runs-on: ubuntu-24.04
    # nvcc without a GPU: the CUDA backend is compiled and linted, and its tests skip.
    container: nvidia/cuda:13.0.1-devel-ubuntu24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        targets: [lint docs test demo, tidy, test-packaging, test-frameworks, test-sanitized]
    env:
      WERROR: "ON"
    steps:
      - run: >
          apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install --yes
          git python3-dev python3-venv libgtest-dev
      - uses: actions/checkout@v4
      - run: make ${{ matrix.targets }}
