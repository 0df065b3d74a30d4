# A new release of a dependency can drop a system, and then installing there needs a compiler.
name: wheels

on:
  schedule:
    - cron: "47 5 * * 1"
  pull_request:
    paths: [pyproject.toml]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheels:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: pip install uv && python scripts/wheels
