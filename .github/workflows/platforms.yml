# Native code on real machines, where .ci/run has only emulators.
name: Platforms

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  native:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-15, macos-15-intel, windows-2025, ubuntu-24.04-arm]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - run: npm run build
      - run: node dist/cli/main.js doctor
      - run: >-
          npm test --
          test/core/ir.test.ts test/core/ir-operations.test.ts test/core/conversions.test.ts test/core/products.test.ts
          test/runtime/pool.test.ts test/quantized test/graph/state.test.ts test/operations/attention.test.ts
        env:
          DEMITENSOR_TEST_NATIVE: '1'
