"""A check is a shell command that must pass before work counts as done, or is merged."""

from typing import Literal

from msgspec import Struct

from agent_bridge.model.process import Process
from agent_bridge.model.text import duration, one_line, quote

CHECK_VARIABLE = "AGENT_BRIDGE_CHECK"  # marks a check's processes, which run agents' code and are never the human
MOST_REDS = 3
SHOWN = 2_500  # characters of the output that a model is given

# `broken` means that the command could not start, which says nothing of the work.
Verdict = Literal["passed", "red", "broken"]


class CheckOrder(Struct):
    """What the process that runs a check is told."""

    command: str
    folder: str
    time_limit: float
    environments: list[Process]  # the check gets the variables of the first of these that is alive
    variables: dict[str, str] = {}  # on top of those. The order is a file, so these hold no secrets


class CheckRun(Struct):
    command: str
    verdict: Verdict
    exit_status: int | None = None  # none if it was ended, or never started
    commit: str = ""  # that was checked out
    seconds: float = 0
    timed_out: bool = False
    output: str = ""  # its end, masked

    def summary(self) -> str:
        """Name the command, how it ended and the commit."""
        if self.timed_out:
            ending = f"was ended at its time limit of {duration(self.seconds)}"
        elif self.verdict == "broken":
            ending = "could not start"
        else:
            ending = f"{'passed' if self.verdict == 'passed' else 'failed'} with exit status {self.exit_status}"
        commit = f" at commit {self.commit[:8]}" if self.commit else ""
        command = one_line(self.command, 200)
        shown = repr(command) if "`" in command else f"`{command}`"  # its author must not be able to end the frame
        return f"the check {shown} {ending}{commit}"

    def useful_end(self, room: int = SHOWN) -> str:
        """Return the last whole lines of the output, quoted."""
        output = self.output.strip()
        if len(output) <= room:
            return f"Its output:\n{quote(output)}" if output else "It printed nothing."
        end = output[-room:]
        return f"The end of its output:\n{quote(end.partition(chr(10))[2] or end)}"


class Attempt(Struct):
    """One check of one assignee's work."""

    id: int
    task: int
    session: int
    at: float
    state: Literal["running", "dropped", "skipped"] | Verdict
    run: str = ""  # a `CheckRun`, as JSON
