"""Make the README's picture of the board: `python scripts/screenshot.py`.

With a folder as its argument, it puts a picture of every page there, at desktop and at phone size.

A small team is played through the Python API, on a daemon of its own in a scratch folder. No real model is involved.
"""

import os
import sys
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(REPOSITORY), str(REPOSITORY / "src")]

from tests.board.browser import PHONE, launch, sign_in, visit  # noqa: E402
from tests.board.cast import PAGES, play  # noqa: E402
from tests.rig.clients import ClaudeCode  # noqa: E402
from tests.rig.model import Model  # noqa: E402
from tests.rig.sandbox import Sandbox  # noqa: E402
from tests.rig.script import Say, Shell, Write  # noqa: E402
from tests.team import Team  # noqa: E402

REFUNDS = """def refund(order, amount):
    if amount > order.paid:
        raise RefundTooLarge(order.id)
    order.refunded += amount
    return provider.pay_back(order, amount)
"""
CHECK = "echo 'tests/test_refunds.py ....'; echo '4 passed in 0.31s'"


def run_jobs(team):
    """Have a real Claude Code and a scripted model do three jobs: one lands and two conflict. Return their pages."""
    sandbox, folder, tasks = team.sandbox, team.sandbox.root / "checkout", []
    (folder / "refunds.py").write_text(REFUNDS)
    sandbox.run("sh", "-c", "git add . && git commit -qm Refund", cwd=folder)
    team.configure(f'human = "you"\n[projects."{folder}"]\ncheck = "{CHECK}"\nallow = ["sed *"]')
    with Model() as model:
        ClaudeCode(sandbox, model)
        for prompt, *steps in (
            ("Write a page on refunds", Write("REFUNDS.md", "# Refunds\n\nA part of an order can be paid back.\n")),
            ("Round a refund to cents", Shell("sed -i 's/if amount/if round(amount, 2)/' refunds.py")),
            (
                "Count earlier refunds against the limit",
                Shell("sed -i 's/order.paid/order.paid - order.refunded/' refunds.py"),
                Write("tests/test_limit.py", "def test_twice(order):\n    refund(order, 60)\n    refund(order, 40)\n"),
            ),
        ):
            model.on(prompt, *steps, Say("That is done, and the tests pass."))
            options = ("--access", "edit", "--worktree", "--wait", "120")
            tasks.append(team.json("spawn", "claude-code", prompt, *options, cwd=folder, timeout=150)["id"])
    team.human.land(tasks[:1], wait=60)
    return [f"task/{task}" for task in tasks]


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
        pages = [*run_jobs(team), *PAGES]
        for name, size, theme in (("desktop", {"width": 1360, "height": 860}, "light"), ("phone", PHONE, "dark")):
            page = sign_in(browser.new_context(viewport=size, color_scheme=theme, locale="en-GB"), team)
            for number, place in enumerate(pages):
                visit(page, place)
                page.screenshot(path=Path(folder, f"{name}-{number:02}.png"), animations="disabled")


if __name__ == "__main__":
    main(*sys.argv[1:])
