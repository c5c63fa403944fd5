# Tests and builds everything for each platform. A tag also makes a draft release of it; nothing goes to a registry.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

defaults:
  run:
    shell: bash

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check that the tag names this version
        if: github.ref_type == 'tag'
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - uses: actions/setup-go@v5
        with:
          go-version-file: tests/envtest/go.mod
          cache: false
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - run: make lint test
      - run: make test-library ARGS=git

  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: tests/envtest/go.mod
          cache: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: make dist
      - run: make test-dist
      - run: make test-python SKIFF_BINARY="target/$TARGET/release/skiff"

      - name: Start a cluster on glibc 2.17
        if: runner.os == 'Linux'
        run: |
          docker run --rm --network none --volume "$PWD:/skiff:ro" --workdir /skiff "quay.io/pypa/manylinux2014_$(uname -m)" \
            "target/$TARGET/release/skiff" run --apply examples/web.yaml -- "target/$TARGET/release/skiff" why --wait
      - name: Build and try the image
        if: runner.os == 'Linux'
        run: |
          version=$("target/$TARGET/release/skiff" version -o json | jq -r .version)
          SKIFF_IMAGES=local SKIFF_TAG=$version SKIFF_BINARY=target/$TARGET/release/skiff scripts/images skiff
          docker run --rm --network none --env TMPDIR=/data --volume "$PWD/examples:/examples:ro" "skiff:$version" \
            run --apply /examples/web.yaml -- skiff why --wait
          docker save "skiff:$version" | gzip >"target/dist/image-$version-$TARGET.tar.gz"

      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.target }}
          path: |
            target/dist/*.tar.gz
            target/dist/*.whl
          if-no-files-found: error

  release:
    needs: [test, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - name: Write envtest's index and the checksums
        run: python3 packaging/index.py dist "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
      - if: github.ref_type == 'tag'
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes "See CHANGELOG.md." dist/*
        env:
          GH_TOKEN: ${{ github.token }}
