"""The guides, played on the real clients. A scene does what the reader and the models do, and yields before each block
of commands.
"""

import re
import shlex
from pathlib import Path

from agent_bridge.daemon.connections.commands import CLEAR_LINE
from tests.rig.clients import ClaudeCode, Codex
from tests.rig.sandbox import REPOSITORY, until
from tests.rig.script import Call, Say, Shell, UsageLimit, Write
from tests.terminal import COLOUR, Terminal

FOLDER = REPOSITORY / "docs/guides"
BLOCK = re.compile(r"(?<=^```console\n).*?(?=^```$)", re.S | re.M)


class Reader:
    """Someone with Claude Code and Codex connected, and a project called shop."""

    def __init__(self, team, model):
        self.team, self.sandbox, self.model = team, team.sandbox, model
        self.shop = self.sandbox.project = self.sandbox.repository("home/shop")
        team.configure('human = "you"')
        self.claude, self.codex = ClaudeCode(self.sandbox, model), Codex(self.sandbox, model)
        team.run("install", "claude-code", "codex", "--yes")

    def commit(self, name, text):
        (self.shop / name).write_text(text)
        (self.shop / name).chmod(0o755)
        self.sandbox.run("sh", "-c", f"git add {name} && git commit -qm 'Add {name}'")

    def type(self, line):
        """Run a command in a terminal, and return what stays on the screen."""
        terminal = Terminal(self.team, *shlex.split(line)[1:], width=100)
        shown = COLOUR.sub("", terminal.read()).rpartition(CLEAR_LINE)[2]
        assert terminal.process.wait() == 0, shown
        return shown

    def follow(self, guide):
        """Return the guide's text with the output that its commands give now."""
        scene = SCENES[guide](self)

        def run(block):
            next(scene)
            commands = re.findall(r"^\$ (.*)", block[0], re.M)
            shown = "".join(f"$ {line}\n{self.type(line)}" for line in commands)
            return shown.replace(str(self.sandbox.home), "/home/you")

        return BLOCK.sub(run, (FOLDER / f"{guide}.md").read_text("utf-8"))


def second_opinion(reader):
    reader.commit("refund.py", "def refund(paid, fee):\n    return paid - fee\n")
    claude, codex = reader.claude.open(wait=False), reader.codex.open(wait=False)
    reader.claude.wait_ready(claude)
    reader.codex.wait_ready(codex)
    claude.turn("Add refunds")
    codex.turn("Explain the schema")
    until(lambda: [each.state for each in reader.team.human.who().sessions] == ["idle", "idle"])
    yield
    found = "refund() goes below zero when the fee is more than was paid."
    reader.model.on("Review the last commit", Call("report", task="t1", status="done", note=found), client="codex")
    claude.turn("Ask the Codex session", Call("delegate", to="codex-shop", prompt="Review the last commit"))
    reader.model.wait(found, client="claude-code")
    yield
    reader.model.on("negative amount", Say("Yes: refund(1, 2) is -1."))
    yield


def overnight(reader):
    reader.commit("test.sh", "#!/bin/sh\nif grep -qs TODO coupons.py; then echo 'FAILED test_coupons'; exit 1; fi\n")

    def write(task, name, text):
        return lambda _: Write(Path(reader.team.human.jobs(task).jobs[0].worktree, name), text)

    yield
    reader.model.on("Add coupons", write("t1", "coupons.py", "TODO\n"), Say("Done. All tests pass."))
    reader.model.on("FAILED test_coupons", write("t1", "coupons.py", "RATE = 10\n"), Say("Coupons work now."))
    reader.model.on("Round prices", Shell("echo 'CENTS = 2' > rounding.py"), Say("Prices are rounded to cents."))
    yield
    yield


def out_of_quota(reader):
    window = reader.claude.open()
    reader.model.on("Add a retry", Shell("git status --short"), UsageLimit(), client="claude-code")
    window.prompt("Add a retry with backoff to fetch()")
    until(lambda: reader.team.state("claude-shop") == "limited")
    yield
    reader.model.on(
        "Add a retry", Shell("echo 'TRIES = 3' > fetch.py"), Say("fetch() now tries three times."), client="codex"
    )
    yield
    yield


def old_decision(reader):
    window = reader.codex.open()
    answer = "We will store each price as an integer number of cents, because floats lose a cent when rounding."
    reader.model.on("Floats or cents", Say(answer))
    window.prompt("Floats or cents for the price column?")
    window.wait_for("integer number of cents")
    window.wait_idle()
    window.kill()
    until(lambda: reader.team.state("codex-shop") == "offline")
    yield
    yield


SCENES = {
    "second-opinion": second_opinion,
    "overnight": overnight,
    "out-of-quota": out_of_quota,
    "old-decision": old_decision,
}
