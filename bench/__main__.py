"""`python -m bench [SUITE...] [--quick]` prints a table for each suite.

A suite is a module here with `rows(quick)`, which yields `bench.table.Row`s.
"""

import argparse
import os
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "src"))

from bench import table  # noqa: E402
from tests.rig.sandbox import INHERITED  # noqa: E402

SUITES = sorted(path.stem for path in HERE.glob("*.py") if "\ndef rows(quick" in path.read_text("utf-8"))


def main():
    parser = argparse.ArgumentParser(prog="python -m bench", description="Measure agent-bridge beside its references.")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)}; all by default")
    parser.add_argument("--quick", action="store_true", help="small sizes, for a first look")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"no suite is called {', '.join(unknown)}. Choose from {', '.join(SUITES)}.")
    # This process runs the product too, so it keeps no more of the machine's environment than a sandbox.
    for name in set(os.environ) - {*INHERITED, "PATH", "LANG"}:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as home:
        os.environ["HOME"] = os.environ["USERPROFILE"] = home
        for suite in options.suites or SUITES:
            began = time.monotonic()
            print(f"## {suite}\n\n{table.HEAD}", flush=True)
            for row in import_module(f"bench.{suite}").rows(options.quick):
                print(row.render(), flush=True)
            print(f"\nTook {time.monotonic() - began:.0f} s.\n")


main()
