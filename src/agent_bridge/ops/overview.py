"""The state of the whole board: in one answer, and urgent mail also in a file that any script can test for."""

import logging

from msgspec import Struct

from agent_bridge.core.mail import addresses
from agent_bridge.core.mail.posting import present
from agent_bridge.kernel import events
from agent_bridge.kernel.context import Context, Service
from agent_bridge.kernel.declare import Result, op
from agent_bridge.model.mail import Mail, Message
from agent_bridge.model.sessions import HUMAN, Session
from agent_bridge.model.text import duration, joined, one_line, quote
from agent_bridge.ops import team
from agent_bridge.ops.aliases import Line, line_view
from agent_bridge.store import aliases, deliveries, pending, sessions
from agent_bridge.store.database import Tx

log = logging.getLogger(__name__)

MOST = 20  # of the questions, and of the urgent messages
MOST_READERS = 500
URGENT_FILE = "P0_PENDING.txt"


class Member(Struct):
    session: team.SessionView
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
    lines: list[Line]
    unread_urgent: dict[str, list[str]]  # who has not read each. In any reply, `urgent` is the caller's own
    questions: list[Mail]

    def roster(self) -> str:
        return "\n".join([*(each.render() for each in self.members), *(each.render() for each in self.lines)])

    def render(self) -> str:
        rows = [f"You are {self.me}, with {self.unread} unread. The human is {self.human}.", self.roster()]
        rows += _urgent_rows(self.unread_urgent) or ["No urgent mail is pending."]
        rows += ["Open questions:" if self.questions else "No open questions."]
        return "\n".join(rows + [f"{each.heading()}\n{quote(one_line(each.text, 200))}" for each in self.questions])


def _unread_urgent(tx: Tx) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for message, reader in pending.urgent(tx, MOST_READERS):
        found.setdefault(f"m{message}", []).append(reader)
    return dict(list(found.items())[:MOST])


def _urgent_rows(urgent: dict[str, list[str]]) -> list[str]:
    return [f"URGENT {ref} is unread by {one_line(', '.join(readers), 400)}." for ref, readers in urgent.items()]


@op(reads=True)
def overview(ctx: Context) -> Overview:
    """Show the sessions with all their names, the lines, unread urgent mail and open questions."""
    recent = sessions.recent(ctx.tx, ctx.now - addresses.BROADCAST_REACH)[: team.MOST_LISTED]
    names = aliases.of(ctx.tx, [each.id for each in recent])

    def member(each: Session) -> Member:
        quiet = ctx.awake - each.active_awake if each.status else 0
        others = [name for name in names[each.id] if name != each.name]
        return Member(team.view(ctx, each), others, quiet if quiet >= ctx.config.stall_after else 0)

    return Overview(
        me=ctx.caller.name,
        human=sessions.name_of(ctx.tx, HUMAN),
        bell=ctx.config.bell,
        unread=deliveries.count_unread(ctx.tx, ctx.caller.id),
        members=[member(each) for each in recent],
        lines=[line_view(ctx, each) for each in sessions.lines(ctx.tx)[: team.MOST_LISTED]],
        unread_urgent=_unread_urgent(ctx.tx),
        questions=[present(ctx, each) for each in pending.questions(ctx.tx, MOST)],
    )


class UrgentFile(Service):
    """Keeps the file for as long as urgent mail is unread. It holds references and names, and no sender's words."""

    watching = True
    _written: str | None = None

    async def start(self) -> None:
        self.hub.store.on_commit.append(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        if not self.watching:
            return
        text = "".join(f"{row}\n" for row in _urgent_rows(_unread_urgent(self.hub.store.tx)))
        self.watching = bool(text)
        if text == self._written:
            return
        self._written, path = text, self.hub.home / URGENT_FILE
        try:
            if text:
                path.write_text(text, "utf-8")
            else:
                path.unlink(missing_ok=True)
        except OSError as error:
            log.warning("%s cannot be kept: %s", path, error)


@events.posted.listen
def _note_urgent(ctx: Context, message: Message, _: list[Session]) -> None:
    if message.priority == "urgent":
        ctx.hub.service(UrgentFile).watching = True
