# Clients release often and their hooks and transcripts change. This finds a break before users do.
name: newest clients

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - name: Install the programs that tests drive
        run: sudo apt-get update -qq && sudo apt-get install -y -qq tmux nats-server ripgrep
      - name: Run the tests of the real clients against their newest releases
        run: python scripts/test --newest
