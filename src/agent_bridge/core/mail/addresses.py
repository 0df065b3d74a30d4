"""From what a sender wrote to the sessions that are meant."""

import difflib
from collections.abc import Sequence

from msgspec import Struct

from agent_bridge.core import exclusion
from agent_bridge.kernel.context import Context
from agent_bridge.model.errors import AmbiguousSession, BadInput, NotFound, SelfSend, UnknownSession
from agent_bridge.model.hints import hint
from agent_bridge.model.mail import is_broadcast
from agent_bridge.model.sessions import Session, slug
from agent_bridge.store import groups, machines, sessions
from agent_bridge.system import repos

POOL = "any:"  # before a group, of which one free member takes a task
BROADCAST_REACH = 86_400  # an offline session gets broadcasts for this long after it was last active


class Address(Struct):
    name: str
    recipients: list[Session]

    @property
    def broadcast(self) -> bool:
        return is_broadcast(self.name)


def find_session(ctx: Context, name: str) -> Session | None:
    """By any name that it has had, by its client's id for it or, failing those, by its branch or title."""
    name = name.strip().removeprefix("@")
    if session := sessions.named(ctx.tx, name):
        return session
    found = sessions.with_native_id(ctx.tx, name) or sessions.with_native_id(ctx.tx, name.lower())
    if not found and name:
        others = (each for each in sessions.live(ctx.tx) if each.id != ctx.caller.id and each.kind != "remote")
        found = [each for each in others if _is_known_by(ctx, each, name)]
    if len(live := [session.name for session in found if session.live]) > 1:
        raise AmbiguousSession(f"{name!r} fits several open windows.", f"Use one of: {', '.join(live)}.")
    return found[0] if found else None


def _is_known_by(ctx: Context, session: Session, words: str) -> bool:
    """Return whether the words are the session's branch or title, or the slug of one."""
    known = [session.branch, session.title]
    if exclusion.keeps_prompts(ctx, session):
        known.append(ctx.hub.title_of(session))
    wanted = slug(words, 200) if words.isascii() else ""  # a slug drops other letters, so different titles would meet
    return any(words.casefold() == each.casefold() or (wanted and wanted == slug(each, 200)) for each in known)


def only_open(ctx: Context, client: str, also: Sequence[Session] = ()) -> Session | None:
    """Return the one other window that is open of a client such as `claude`, or among the `also`."""
    wanted, ids = slug(client), {each.id for each in also}
    others = [each for each in sessions.live(ctx.tx) if each.id != ctx.caller.id and each.kind != "remote"]
    found = [each for each in others if each.id in ids or (wanted and f"{each.client}-".startswith(f"{wanted}-"))]
    windows = [each for each in found if not each.job]
    return windows[0] if len(windows) == 1 else None


def _recipient(ctx: Context, name: str) -> Session:
    try:
        return session(ctx, name)
    except UnknownSession:
        if found := only_open(ctx, name):
            return found
        raise


def session(ctx: Context, name: str) -> Session:
    """The session, line or human with that name. `me` is the caller."""
    found = ctx.caller if name.lower() == "me" else find_session(ctx, name)
    if found:
        return found
    wanted = name.lower()[:80]
    known = sessions.recent(ctx.tx, ctx.now - BROADCAST_REACH, 200) + sessions.lines(ctx.tx)
    names = [each.name for each in known if each.id != ctx.caller.id]
    partial = [each.name for each in known if wanted and wanted in f"{each.name} {each.client}".lower()]
    if found_group := groups.find(ctx.tx, wanted):
        partial.insert(0, f"#{found_group}")
    near = list(dict.fromkeys(partial + difflib.get_close_matches(wanted, names, 5, 0.5)))[:5]
    cure = f"Nearest: {', '.join(near)}." if near else f"Known: {', '.join([*names[:5], 'human'])}."
    raise UnknownSession(f"No session is called {name[:80]!r}.", f"{cure} {hint('who')} lists them all.")


def group(ctx: Context, name: str) -> str:
    if found := groups.find(ctx.tx, name.removeprefix("#")):
        return found
    known = ", ".join(f"#{each}" for each in difflib.get_close_matches(name[:80], groups.names(ctx.tx), 5, 0))
    cure = f"Nearest: {known}." if known else f"{hint('group')} makes one."
    raise NotFound(f"No group is called {name[:80]!r}.", cure)


def resolve(ctx: Context, to: str) -> Address:
    """The recipients, never the caller among them."""
    to = to.strip()
    word, _, client = to.lower().partition(":")
    if to.lower().startswith(f"{POOL}#"):
        cure = f"Use {hint('delegate')}, or send this to {to[len(POOL) :][:60]}."
        raise BadInput(f"Only a task can go to {to[:60]}.", cure)
    if to.startswith("#"):
        name = group(ctx, to)
        address = Address(f"#{name}", groups.members(ctx.tx, name))
    elif is_broadcast(to.lower()):
        address = Address(to.lower(), _audience(ctx, client, word == "project"))
    elif (found := _recipient(ctx, to)).id == ctx.caller.id:
        raise SelfSend(f"{found.name} is you.", f"Choose another session from {hint('who')}.")
    elif found.kind == "bridge":
        raise UnknownSession("The bridge itself takes no mail.", f"Name a session from {hint('who')}.")
    else:
        check_not_retired(ctx, found)
        found = in_its_place(ctx, found, ctx.caller.id)
        return Address(found.name, [found])
    address.recipients = [each for each in address.recipients if each.id != ctx.caller.id]
    return address


def check_not_retired(ctx: Context, recipient: Session) -> None:
    if recipient.kind == "remote" and machines.is_retired(ctx.tx, recipient.name.partition("@")[2]):
        cure = f"Choose another from {hint('who')}."
        raise UnknownSession(f"{recipient.name} is on a machine that was retired.", cure)


def in_its_place(ctx: Context, session: Session, sender: int) -> Session:
    """Return the session that this one's window has shown since it was cleared, or else this one."""
    if session.successor and session.successor != sender:
        successor = sessions.get(ctx.tx, session.successor)
        return successor if successor.live else session
    return session


def via_line(ctx: Context, address: Address) -> Address:
    """In place of a member whose window has closed, its line."""
    match address.recipients:
        case [to] if to.name == address.name and to.line and to.kind == "agent" and not (to.live or to.job):
            line = sessions.get(ctx.tx, to.line)
            return Address(line.name, [line])
    return address


def project(ctx: Context) -> str:
    """The caller's. The human has none of their own, and is wherever their command runs."""
    return ctx.caller.project or repos.locate(ctx.origin.folder).project


def _audience(ctx: Context, client: str, project_only: bool) -> list[Session]:
    everyone = [each for each in sessions.recent(ctx.tx, ctx.now - BROADCAST_REACH) if not each.successor]
    if project_only:
        if not (ours := project(ctx)):
            raise UnknownSession("This call comes from no project's folder.", "Send to `all`, or to a #group.")
        return [each for each in everyone if each.project == ours]
    members = {each.id for each in groups.members(ctx.tx, client)}  # `all:NAME` also reaches #NAME, with no wake
    chosen = [each for each in everyone if each.client.lower().startswith(client) or each.id in members]
    if client and not chosen:
        clients = ", ".join(sorted({f"all:{each.client}" for each in everyone})) or "none"
        raise UnknownSession(f"No session of the client {client[:80]!r} is known.", f"Known: {clients}.")
    return chosen
