"""`python -m bench [SUITE...] [--quick]` prints a table for each suite.

A suite is a module here with `rows(quick)`, which yields `bench.table.Row`s.
"""

import argparse
from importlib import import_module
from pathlib import Path

from bench import table
from bench.stage import scratch_environment

HERE = Path(__file__).parent
SUITES = sorted(path.stem for path in HERE.glob("*.py") if "\ndef rows(quick" in path.read_text("utf-8"))


def main():
    parser = argparse.ArgumentParser(prog="python -m bench", description="Measure agent-bridge beside its references.")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)}; all by default")
    parser.add_argument("--quick", action="store_true", help="small sizes, for a first look")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"no suite is called {', '.join(unknown)}. Choose from {', '.join(SUITES)}.")
    # A suite reads its own variables as it is imported, so that comes before they are cleared.
    suites = {name: import_module(f"bench.{name}") for name in options.suites or SUITES}
    with scratch_environment():
        for name, suite in suites.items():
            table.show(name, suite.rows(options.quick))


main()
