"""The state of the whole board in one answer."""

from msgspec import Struct

from agent_bridge.core import exclusion
from agent_bridge.core.mail import addresses
from agent_bridge.core.mail.posting import present
from agent_bridge.core.mail.urgent import (
    MOST,
    unread_urgent,
    urgent_rows,
)
from agent_bridge.core.sessions.names import is_human_unnamed
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Result, op
from agent_bridge.model.hints import reader
from agent_bridge.model.mail import Mail
from agent_bridge.model.sessions import HUMAN, Session
from agent_bridge.model.text import duration, joined, one_line, quote
from agent_bridge.store import aliases, deliveries, pending, sessions
from agent_bridge.views import sessions as session_views
from agent_bridge.views.sessions import LineView, line_view


class Member(Struct):
    session: session_views.SessionView
    aliases: list[str]
    silent: float  # seconds, once a session that says it is at work has been quiet for too long

    def render(self) -> str:
        also = ", ".join(repr(name) for name in [*self.aliases[:10], self.session.id] if name)
        silence = self.silent and f"SILENT for {duration(self.silent)}."
        return joined(" ", self.session.render(), silence, also and f"Also: {also}.")


class Overview(Result):
    me: str
    human: str
    bell: bool
    unread: int
    members: list[Member]
    lines: list[LineView]
    unread_urgent: dict[str, list[str]]  # who has not read each. In any reply, `urgent` is the caller's own
    questions: list[Mail]
    human_unnamed: bool = False  # known only by a login such as root

    def roster(self) -> str:
        return "\n".join([*(each.render() for each in self.members), *(each.render() for each in self.lines)])

    def render(self) -> str:
        rows = [f"You are {self.me}, with {self.unread} unread. The human is {self.human}.", self.roster()]
        rows += urgent_rows(self.unread_urgent, reader().urgent) or [f"No {reader().urgent} mail is pending."]
        rows += ["Open questions:" if self.questions else "No open questions."]
        return "\n".join(rows + [f"{each.heading()}\n{quote(one_line(each.text, 200))}" for each in self.questions])


@op(reads=True)
def overview(ctx: Context) -> Overview:
    """Show the sessions with all their names, the lines, unread urgent mail and open questions."""
    recent = sessions.recent(ctx.tx, ctx.now - addresses.BROADCAST_REACH)[: session_views.MOST_LISTED]
    names = aliases.of(ctx.tx, [each.id for each in recent])

    def member(each: Session) -> Member:
        quiet = ctx.awake - each.active_awake if each.status else 0
        others = [name for name in names[each.id] if name != each.name]
        return Member(session_views.view(ctx, each), others, quiet if quiet >= ctx.config.stall_after else 0)

    return Overview(
        me=ctx.caller.name,
        human=sessions.name_of(ctx.tx, HUMAN),
        human_unnamed=is_human_unnamed(ctx),
        bell=ctx.config.bell,
        unread=deliveries.count_unread(ctx.tx, ctx.caller.id),
        members=[member(each) for each in recent],
        lines=[line_view(ctx, each) for each in sessions.lines(ctx.tx)[: session_views.MOST_LISTED]],
        unread_urgent=unread_urgent(ctx.tx),
        questions=[
            present(ctx, each) for each in pending.questions(ctx.tx, MOST) if not exclusion.hides_message(ctx, each)
        ],
    )
