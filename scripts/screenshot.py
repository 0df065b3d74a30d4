"""Make the README's picture of the board: `python scripts/screenshot.py`.

With a folder as its argument, it puts a picture of every page there, at desktop and at phone size.

A small team is played through the Python API, on a daemon of its own in a scratch folder. No model is involved.
"""

import os
import sys
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(REPOSITORY), str(REPOSITORY / "src")]

from tests.board.browser import PHONE, launch, sign_in, visit  # noqa: E402
from tests.board.cast import PAGES, play  # noqa: E402
from tests.rig.sandbox import Sandbox  # noqa: E402
from tests.team import Team  # noqa: E402


def main(folder=None):
    with Sandbox() as sandbox, launch() as browser, Team(sandbox) as team:
        os.environ.clear()
        os.environ.update(sandbox.env)
        team.configure('human = "you"')
        play(team)
        if not folder:
            options = {"viewport": {"width": 1360, "height": 900}, "device_scale_factor": 1.5, "locale": "en-GB"}
            sign_in(browser.new_context(**options), team).screenshot(path=REPOSITORY / "docs/images/board.png")
            return
        for name, size, theme in (("desktop", {"width": 1360, "height": 860}, "light"), ("phone", PHONE, "dark")):
            page = sign_in(browser.new_context(viewport=size, color_scheme=theme, locale="en-GB"), team)
            for number, place in enumerate(PAGES):
                visit(page, place)
                page.screenshot(path=Path(folder, f"{name}-{number:02}.png"), animations="disabled")


if __name__ == "__main__":
    main(*sys.argv[1:])
