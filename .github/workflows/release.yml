# A tag such as v0.1.0 builds the wheels and archives, and drafts a release with them. Nothing goes to a registry.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04 }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm }
          - { target: aarch64-apple-darwin, runner: macos-15 }
          - { target: x86_64-apple-darwin, runner: macos-15-intel }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    env:
      TARGET: ${{ matrix.target }}
      RUSTUP_TOOLCHAIN: 1.95.0
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: packaging/build.sh "$TARGET"
      - name: Check the binary's size and libraries
        if: runner.os == 'Linux'
        run: packaging/check.sh "target/packaging/$TARGET/tokpace"
      - name: Install the wheel, and run the demo
        run: |
          python3 -m venv "$RUNNER_TEMP/empty"
          "$RUNNER_TEMP/empty/bin/pip" install --no-index target/dist/*.whl
          "$RUNNER_TEMP/empty/bin/tokpace" demo
          [ "$GITHUB_REF_TYPE" != tag ] || [ "$("$RUNNER_TEMP/empty/bin/tokpace" --version)" = "tokpace ${GITHUB_REF_NAME#v}" ]
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: target/dist

  release:
    needs: build
    if: github.ref_type == 'tag'
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum -- *.whl *.tar.gz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --generate-notes -- *.whl *.tar.gz SHA256SUMS
