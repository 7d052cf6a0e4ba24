# A tag such as v0.2.0 makes a GitHub release with the wheels and archives of both processors.
name: release
on:
  push:
    tags: ["v*"]
  workflow_dispatch:
permissions:
  contents: read

jobs:
  dist:
    runs-on: ubuntu-24.04
    container: debian:12 # The static libraries are taken from its packages.
    strategy:
      matrix:
        arch: [x86_64, aarch64]
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates git make python3-venv qemu-user
      - uses: actions/checkout@v5
      - if: matrix.arch == 'aarch64'
        run: make test-aarch64
      - run: make dist DIST="--arch $ARCH"
        env:
          ARCH: ${{ matrix.arch }}
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.arch }}
          path: dist

  example:
    needs: dist
    strategy:
      matrix:
        include:
          - { arch: x86_64, runner: ubuntu-24.04 }
          - { arch: aarch64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          name: dist-${{ matrix.arch }}
          path: release
      - uses: ./
        with:
          wheel: release/*.whl
          source: examples/rmsnorm
          options: --torch 2.11 --backend cpu --portable

  publish:
    if: github.ref_type == 'tag'
    needs: example
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          pattern: dist-*
          merge-multiple: true
      - name: Check the tag against the version, and release
        run: |
          test -f "torchkiln-${GITHUB_REF_NAME#v}-linux-x86_64.tar.gz"
          sha256sum torchkiln-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes torchkiln-* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
