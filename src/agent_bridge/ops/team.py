"""Who is here and who carries on: sessions, their names and lines, groups, and handoffs."""

from copy import copy
from typing import Annotated

from msgspec import Struct

from agent_bridge.core import exclusion, history
from agent_bridge.core.handoff import note, request, transfer
from agent_bridge.core.mail import addresses
from agent_bridge.core.sessions import brief, lines
from agent_bridge.core.sessions.names import label
from agent_bridge.kernel import events
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Result, arg, op
from agent_bridge.model.errors import BadInput, Forbidden, Refused, Unavailable
from agent_bridge.model.hints import argument
from agent_bridge.model.sessions import HUMAN, Access, Session, check_name
from agent_bridge.model.text import PAGE, joined, one_line
from agent_bridge.search.masking import mask
from agent_bridge.search.protocol import Listing, Sessions
from agent_bridge.store import groups, sessions
from agent_bridge.views.handoff import HandedOff
from agent_bridge.views.handoff import view as handoff_view
from agent_bridge.views.session_list import SessionList
from agent_bridge.views.sessions import MOST_LISTED, SessionView, view

LATELY = 3600  # an offline session is listed for this long
MOST_FOR_A_MODEL = 20  # which pays for every row
MOST_COUNTED = 5000
MOST_PAST = 50


class Who(Result):
    me: str
    human: str
    sessions: list[SessionView]
    groups: list[str]
    more: int = 0
    note: str = ""

    def render(self) -> str:
        me = "the human" if self.me == self.human else f"{self.me}. The human is {self.human}"
        return joined(
            "\n",
            f"You are {me}.",
            *(each.render() for each in self.sessions),
            not self.sessions and "No session is connected. Start a client as usual, after `agent-bridge up`.",
            self.more and f"And {self.more} more: narrow it with {argument('who', 'query')}.",
            self.note,
            self.groups and f"Groups: {' '.join(self.groups)}",
        )


@op(tool=True, reads=True)
async def who(
    ctx: Context,
    *,
    query: str = "",
    past: Annotated[bool, arg("Ended ones too")] = False,
    limit: Annotated[int, arg("At most this many; by default 100, or 20 for an agent", hidden=True, ge=0, le=1000)] = 0,
) -> Who:
    """List sessions and groups, and what each session is doing."""
    limit = limit or (MOST_FOR_A_MODEL if ctx.caller.kind == "agent" else MOST_LISTED)
    if query:
        found = _matching(ctx, query)
        found, total = found[:limit], len(found)
    else:
        found, total = sessions.listing(ctx.tx, 0 if past else ctx.now - LATELY, ctx.caller.project, limit)
    shown = ctx.hub.service(SessionList).views(ctx, found)
    names = [f"#{name}" for name in groups.names(ctx.tx)[:MOST_LISTED]]
    result = Who(ctx.caller.name, sessions.name_of(ctx.tx, HUMAN), shown, names, total - len(shown))
    if past and history.has_folders(ctx):
        await _add_transcripts(ctx, result, query)
    return result


def _matching(ctx: Context, query: str) -> list[int]:
    ids = sessions.matching(ctx.tx, query, ctx.caller.project, MOST_COUNTED)
    if not exclusion.may_hide(ctx):
        return ids
    # A match on a hidden title or status would tell what it says.
    found = [sessions.get(ctx.tx, id) for id in ids]
    return [each.id for each in found if not exclusion.hides_session(ctx, each) or _is_called(each, query.lower())]


def _is_called(session: Session, wanted: str) -> bool:
    return wanted in f"{session.name} {session.client} {session.state} {session.folder} {session.branch}".lower()


async def _add_transcripts(ctx: Context, result: Who, query: str) -> None:
    """Count the prompts of listed sessions, and add those that only a transcript tells of."""
    try:
        found, percent = await history.ask(ctx, Sessions(query=query, limit=MOST_PAST), Listing)
    except (Unavailable, BadInput) as error:
        result.note = str(error)
        return
    result.sessions = [copy(each) for each in result.sessions]  # other callers may be shown the same ones
    listed = {each.id: each for each in result.sessions}
    for each in found.sessions:
        if each.id not in listed:
            listed[each.id] = SessionView(each.id, each.client, "offline", id=each.id, active_at=each.active)
            listed[each.id].folder, listed[each.id].project = each.folder, each.project
            listed[each.id].since, listed[each.id].duration = each.active, round(max(ctx.now - each.active, 0))
            result.sessions.append(listed[each.id])
        shown = listed[each.id]
        shown.title, shown.prompts, shown.replies = shown.title or each.title, each.prompts, each.replies
    result.more += found.total - len(found.sessions)
    result.note = "".join(history.building_note(percent))


class Me(Result):
    name: str
    session: SessionView
    taken_over: list[str]
    brief: str  # for a new member of a line

    def render(self) -> str:
        taken = self.taken_over and f"You have taken over {', '.join(self.taken_over)}."
        return joined("\n", f"You are {self.session.render()}", self.brief, taken)


@op(tool=True)
def me(
    ctx: Context,
    *,
    name: str | None = None,
    status: str | None = None,
    line: Annotated[str | None, arg("A role address that sessions hold in turn")] = None,
    take_over: Annotated[bool, arg("Take the line's tasks")] = False,
    session: Annotated[str | None, arg("Change this session instead", hidden=True)] = None,
) -> Me:
    """Set my name, status or line.

    An empty status or line clears it.
    """
    subject = addresses.session(ctx, session) if session else ctx.caller
    subject = ctx.caller if subject.id == ctx.caller.id else subject
    if subject is not ctx.caller and ctx.caller.id != HUMAN and (name or status is not None or take_over):
        raise Forbidden(
            "Only the human can rename another session or speak for it.", f"Leave {argument('me', 'session')} out."
        )
    if name and subject.kind == "remote":
        raise Refused(f"{subject.name} is on another machine.", "Rename it there.")
    if name:
        holder = sessions.named(ctx.tx, name)
        if holder and holder.id != subject.id and not label(ctx, subject, check_name(name), shown=True):
            owner = "the human's" if holder.id == HUMAN else f"{holder.name}'s, now or before"
            raise Refused(f"The name {name!r} is {owner}.", f"Try {sessions.free_name(ctx.tx, name)}.")
        sessions.rename(ctx.tx, subject, check_name(name))
    if status is not None:
        sessions.update(ctx.tx, subject, status=one_line(mask(status), 200))
    former = subject.line
    if line is not None:
        if subject.kind not in ("agent", "script"):
            raise Refused(f"{subject.name} cannot be on a line.", "Name an agent's session.")
        lines.join(ctx, subject, line)
    taken = [f"t{id}" for id in lines.take_over(ctx, subject)] if take_over else []
    offered = brief.for_newcomer(ctx, subject) if subject.line not in (None, former) else ""
    return Me(subject.name, view(ctx, subject), taken, offered)


class GroupView(Struct):
    name: str
    members: list[str]
    creator: str = ""


class Groups(Result):
    groups: list[GroupView]
    deleted: str | None = None

    def render(self) -> str:
        room = PAGE // 2 // max(1, len(self.groups))
        rows = [f"{each.name}: {one_line(', '.join(each.members), room) or 'no members'}" for each in self.groups]
        return f"{self.deleted} is deleted; its mail is kept." if self.deleted else "\n".join(rows) or "No groups."


@op(tool=True)
def group(
    ctx: Context,
    name: str | None = None,
    *,
    add: list[str] | None = None,
    remove: list[str] | None = None,
    delete: bool = False,
    create: Annotated[bool, arg("Make the group if it is new", hidden=True)] = True,
) -> Groups:
    """Make or change a #group of sessions.

    With no name, it lists them.
    """
    if not name:
        if add or remove or delete:
            raise BadInput("No group is named.", f"Give {argument('group', 'name')}.")
        return Groups([_group_view(ctx, each) for each in groups.names(ctx.tx)[:MOST_LISTED]])
    if create and not (groups.find(ctx.tx, name.removeprefix("#")) or remove or delete):
        groups.create(ctx.tx, check_name(name.removeprefix("#"), address=False), ctx.caller.id)
        # The human sees all traffic anyway, and should not be assigned the tasks of every group they make.
        if ctx.caller.id != HUMAN:
            add = [*(add or []), "me"]
    name = addresses.group(ctx, name)
    if "@" in name and (add or remove or delete):
        raise Refused(f"#{name} is another machine's group.", "Change it there.")
    before = groups.members(ctx.tx, name)
    if delete:
        groups.delete(ctx.tx, name)
        ctx.emit(events.Regrouped(name, before))
        return Groups([], f"#{name}")
    for members, change in ((add, groups.add), (remove, groups.remove)):
        for member in members or []:
            change(ctx.tx, name, addresses.session(ctx, member).id)
    if add or remove:
        ctx.emit(events.Regrouped(name, before))
    return Groups([_group_view(ctx, name)])


def _group_view(ctx: Context, name: str) -> GroupView:
    members = [member.name for member in groups.members(ctx.tx, name)]
    return GroupView(f"#{name}", members, groups.creator(ctx.tx, name))


@op(tool=True)
async def handoff(
    ctx: Context,
    source: Annotated[str, arg("A task, or a session (me too) for all its work")],
    to: Annotated[str, arg("A session, or a client such as codex to start")],
    *,
    access: Annotated[Access | None, arg("Of a new job; by default the source's", hidden=True)] = None,
    model: Annotated[str, arg("Of a new job", hidden=True)] = "",
) -> HandedOff:
    """Move unfinished work and its context to another agent, as when one is stuck or out of quota."""
    traces = await note.gather(ctx, request.work_of(ctx, source)[0])

    def move() -> HandedOff:
        # Reading the transcript and git took time, so all is looked up again.
        ctx.now, ctx.caller = ctx.hub.now(), sessions.get(ctx.tx, ctx.caller.id)
        former, parts, whole = request.work_of(ctx, source)
        successor = request.successor(ctx, former, to, access, model)
        return handoff_view(former, transfer.hand_off(ctx, former, parts, whole, successor, traces), successor)

    return ctx.hub.store.transact(move)
