# Builds every package. A version tag also attaches them to a draft release; nothing goes to a registry.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: 1.95.0

defaults:
  run:
    shell: bash

jobs:
  binaries:
    strategy:
      matrix:
        include:
          - { platform: linux-x64, os: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { platform: linux-arm64, os: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { platform: darwin-x64, os: macos-15, target: x86_64-apple-darwin }
          - { platform: darwin-arm64, os: macos-15, target: aarch64-apple-darwin }
          - { platform: win32-x64, os: windows-2025, target: x86_64-pc-windows-msvc }
          - { platform: win32-arm64, os: windows-2025, target: aarch64-pc-windows-msvc }
    runs-on: ${{ matrix.os }}
    env:
      TARGET: ${{ matrix.target }}
      PLATFORM: ${{ matrix.platform }}
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target "$TARGET"
      - run: packaging/build dist "$TARGET" "$PLATFORM"
      - if: runner.os == 'Linux'
        run: python3 packaging/try_install.py "$PWD/target/$TARGET/release/mcp-reload"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: dist

  packages:
    needs: binaries
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          path: target/dist
          merge-multiple: true
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Pack for npm
        run: |
          builds=()
          for archive in target/dist/mcp-reload-*.tar.gz; do
            platform=$(basename "$archive" .tar.gz | cut -d- -f3-)
            mkdir -p "target/$platform"
            tar -xzf "$archive" -C "target/$platform"
            builds+=("$platform=$(echo "target/$platform"/mcp-reload*)")
          done
          node packaging/npm/pack.mjs target/dist "${builds[@]}"
      - name: Pack the sources
        run: |
          cargo package --locked
          cp target/package/*.crate target/dist
          packaging/build target/dist sdist
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: target/dist
      - if: github.ref_type == 'tag'
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes target/dist/*
        env:
          GH_TOKEN: ${{ github.token }}
