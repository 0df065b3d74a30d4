"""Play the guides named, or all, on the real clients, and write their commands' output into them.

Run it as `python -m scripts.guides`.
"""

import sys

from bench.stage import scratch_environment
from tests.real.guides import FOLDER, SCENES, Reader
from tests.rig.model import Model
from tests.rig.sandbox import Sandbox
from tests.team import Team

if __name__ == "__main__":
    with scratch_environment():
        for guide in sys.argv[1:] or SCENES:
            with Sandbox() as sandbox, Team(sandbox) as team, Model() as model:
                (FOLDER / f"{guide}.md").write_text(Reader(team, model).follow(guide), "utf-8")
