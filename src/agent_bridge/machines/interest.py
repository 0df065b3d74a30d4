"""Which machines this one must be up to date on: those that a call is about, and those that it has work with."""

from typing import Any

from agent_bridge.core.mail.addresses import POOL
from agent_bridge.model import refs
from agent_bridge.store import groups, machines, tasks
from agent_bridge.store.database import Tx

_LISTING_ALL = {"who", "overview", "status"}
# The arguments of any operation that can name a session, a group or something that another machine holds.
_NAMING = {"to", "reply_to", "ref", "ids", "source", "session", "of", "add", "approval"}


def is_about_all(op: str, arguments: dict[str, Any]) -> bool:
    to = arguments.get("to")
    return op in _LISTING_ALL or (isinstance(to, str) and to.strip().lower().partition(":")[0] == "all")


def named_in(tx: Tx, arguments: dict[str, Any]) -> set[str]:
    """Return what may be machines' names. The arguments have not been checked yet."""
    found = {machine} if isinstance(machine := arguments.get("machine"), str) else set()
    for key in arguments.keys() & _NAMING:
        given = arguments[key]
        for word in given if isinstance(given, list) else [given]:
            if isinstance(word, str) and word.isascii():
                found |= _machines_of(_sessions_meant(tx, word[:200].strip().lower()))
    return found


def _sessions_meant(tx: Tx, word: str) -> list[str]:
    if word.removeprefix(POOL).startswith("#"):
        return _members(tx, word.removeprefix(POOL).removeprefix("#"))
    if (ref := refs.local(word)) and ref.kind == "m":
        return machines.parties_to(tx, ref.number)
    return [word]


def with_open_work(tx: Tx) -> set[str]:
    """Return the machines that owe us a confirmation, hold a task of ours, or could take one that waits in a pool."""
    pools = {task.pool for task in tasks.waiting_for_members(tx)}
    members = [name for pool in pools for name in _members(tx, pool)]
    return {*machines.backlog(tx), *_machines_of(machines.remote_assignees(tx) + members)}


def _members(tx: Tx, group: str) -> list[str]:
    return [member.name for member in groups.members(tx, group)]


def _machines_of(names: list[str]) -> set[str]:
    return {name.rpartition("@")[2] for name in names if "@" in name}
