"""Catching up on open work."""

from typing import Annotated

from agent_bridge.core.mail import addresses
from agent_bridge.core.sessions.brief import build
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Result, arg, op


class Brief(Result):
    of: str
    text: str

    def render(self) -> str:
        return self.text or f"{self.of} has nothing open."


@op(tool=True, reads=True)
def brief(ctx: Context, of: Annotated[str | None, arg("A session or line; default me")] = None) -> Brief:
    """Catch up on open work: tasks, results, questions, last instruction, snapshot."""
    subject = addresses.session(ctx, of or "me")
    return Brief(subject.name, build(ctx, subject, f"Open work of {subject.name}.", quotes=True))
