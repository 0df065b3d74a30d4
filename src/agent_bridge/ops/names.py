"""Giving a session, a line or the human another name."""

import os
from typing import Annotated

from agent_bridge.core.mail import addresses
from agent_bridge.core.sessions import identity, lines
from agent_bridge.core.sessions.names import HUMAN_NAMED, MEMBERS, as_name, claim, is_human_unnamed, label
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Result, arg, op
from agent_bridge.model.errors import BadInput, Forbidden, Refused
from agent_bridge.model.sessions import HUMAN
from agent_bridge.model.text import one_line
from agent_bridge.store import aliases, groups, records, sessions
from agent_bridge.views.sessions import LineView, line_view

Alias = Annotated[str, arg(max_length=200)]


class Aliased(Result):
    name: str
    taken: list[str]  # asked for, but another's
    is_new: bool = False  # it did not answer to that name before
    line: str = ""
    human_unnamed: bool = False

    def render(self) -> str:
        me = f"You are {self.name}, on the line {self.line}." if self.line else f"You are {self.name}."
        return " ".join([*(f"{each!r} is taken." for each in self.taken), me])


@op()
def alias(
    ctx: Context,
    name: Alias = "",
    *,
    rename: Annotated[bool, arg("Show this name, even in place of one that was chosen")] = False,
    window: Annotated[Alias, arg("An id of the window, which is never shown as its name")] = "",
    role: Annotated[str, arg("What kind of agent I am, so that all:ROLE reaches me")] = "",
    title: Annotated[str, arg("The window's title")] = "",
    folder: Annotated[str, arg("The working folder, if the client does not tell")] = "",
) -> Aliased:
    """Answer to one more name. An agent's new alias also becomes the name that is shown."""
    me, name, window = ctx.caller, name.strip(), window.strip()
    own = me.kind == "agent" and not (me.job or ctx.subagent)
    if own and os.path.isabs(folder) and folder.isprintable() and not me.native_id and folder != me.folder:
        identity.place(ctx, me, folder)
    if title and not ctx.subagent:
        sessions.update(ctx.tx, me, title=one_line(title))
    new = not ((holder := sessions.named(ctx.tx, name)) and holder.id == me.id)
    wanted = ((name, (rename and not ctx.subagent) or (own and new)), (window, False))
    taken = [text for text, shown in wanted if text and not label(ctx, me, text, shown)]
    role = as_name(role)
    if role and not (me.client.lower().startswith(role.lower()) or sessions.named(ctx.tx, role)):
        groups.create(ctx.tx, role, me.id)
        groups.add(ctx.tx, role, me.id)
    on_line = sessions.name_of(ctx.tx, me.line) if me.line else ""
    return Aliased(me.name, taken, bool(name) and new and name not in taken, on_line, is_human_unnamed(ctx))


@op()
def line(ctx: Context, name: Alias, members: list[str] | None = None) -> LineView:
    """Put sessions on a line, which is made if it is new. An unknown one joins when it takes that alias."""
    name = name.strip()
    if not (found := sessions.named(ctx.tx, name)):
        found = sessions.add(ctx.tx, sessions.free_name(ctx.tx, as_name(name) or "line"), "line")
        if not (name and claim(ctx, name, found)):
            raise BadInput(f"{name!r} cannot name a line.", "Choose another name.")
    if found.kind != "line":
        raise Refused(f"{name!r} is a session's name.", "Give the line another.")
    expected = []
    for each in members or []:
        if not (member := ctx.caller if each == "me" else addresses.find_session(ctx, each)):
            aliases.expect(ctx.tx, each.strip(), found.id)
            expected.append(each)
        elif member.kind in MEMBERS:
            lines.join(ctx, member, found.name)
        else:
            raise Refused(f"{member.name} cannot be on a line.", "Name agents' sessions.")
    return line_view(ctx, found, *expected)


class Human(Result):
    name: str

    def render(self) -> str:
        return f"The human is {self.name}."


@op()
def human(ctx: Context, name: Alias) -> Human:
    """Say what the human is called. `human` and their earlier names still reach them."""
    if ctx.caller.job:
        raise Forbidden("A job cannot name the human.", "Leave it to a session that they talk to.")
    person, name = sessions.get(ctx.tx, HUMAN), name.strip()
    if not (name and (name.lower() == "human" or label(ctx, person, name, shown=True))):
        raise Refused(f"{name!r} cannot be the human's name: it is empty, reserved or taken.", "Ask them for another.")
    records.set_fact(ctx.tx, HUMAN_NAMED, 1)
    return Human(person.name)
