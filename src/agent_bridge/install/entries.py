"""Puts each kind of entry into a settings file, and takes it out.

Ours are known by what they are, not by a list of what was written, so those of an earlier release or folder count.
`original` is the file as it was before the bridge: it tells what the user had already.
"""

from collections.abc import Sequence
from typing import Any

from agent_bridge.clients.target import (
    Document,
    Entry,
    Hooks,
    HookTable,
    Item,
    Json,
    Key,
    Option,
    Retired,
    Rows,
    Table,
    is_ours,
)
from agent_bridge.install.document import dotted


def add(document: Document, entry: Entry, original: Document) -> None:
    match entry:
        case Table(key, value) if document.get(key) is None:
            document.set(key, value)
        case Table(key, value):
            if not _our_table(document.get(key)):
                raise ValueError(f"{dotted(key)} belongs to another program and needs another name")
            for name, inner in value.items():
                document.set((*key, name), inner)
        case Retired():
            remove(document, entry, original)
        case Hooks(table):
            _set_hooks(document, table, original)
        case Rows(key, rows):
            _set_rows(document, key, rows)
        case Item(key, value) if value not in (items := _list(document, key)):
            document.set((*key, len(items)), value)
        case Option(key, value):
            document.set(key, value)


def remove(document: Document, entry: Entry, original: Document) -> None:
    match entry:
        case Table(key) | Retired(key) if _our_table(document.get(key)):
            document.remove(key)
        case Hooks():
            _set_hooks(document, {}, original)
            return
        case Rows(key) if _mentions_us(document.get(key)):
            _set_rows(document, key, [])
        case Item(key, value) if value in (items := _list(document, key)) and value not in _list(original, key):
            document.remove((*key, items.index(value)))
        case Option(key, value) if document.get(key) == value:
            if original.get(key) is None:
                document.remove(key)
            else:
                document.set(key, original.get(key))
        case _:
            return
    _prune(document, entry.key if isinstance(entry, Item | Rows) else entry.key[:-1], original)


def present(document: Document, entry: Entry) -> bool:
    """Whether the file has this entry in a form that only the bridge writes."""
    match entry:
        case Table(key) | Retired(key):
            return _our_table(document.get(key))
        case Hooks():
            return _mentions_us(document.get(("hooks",)))
        case Rows(key):
            return _mentions_us(document.get(key))
    return False


def _set_rows(document: Document, key: Key, rows: Sequence[Json]) -> None:
    """Make `rows` our only ones in that list. They go after the user's."""
    ours = {at: row for at, row in enumerate(_list(document, key)) if is_ours(row)}
    if list(ours.values()) == list(rows):
        return
    for at in reversed(ours):
        document.remove((*key, at))
    for at, row in enumerate(rows, len(_list(document, key))):
        document.set((*key, at), row)


def _set_hooks(document: Document, table: HookTable, original: Document) -> None:
    """Make `table` our only hooks. Ours keep their places and new ones go last, so that the user's do not move."""
    events = document.get(("hooks",))
    for event in {**(events if isinstance(events, dict) else {}), **table}:
        key = ("hooks", event)
        if event not in table and not _mentions_us(document.get(key)):
            continue
        wanted = list(table.get(event, []))
        at = 0
        while at < len(groups := _list(document, key)):
            handlers = document.get((*key, at, "hooks"))
            ours = [is_ours(handler) for handler in handlers] if isinstance(handlers, list) else []
            if not ours or not all(ours):
                for nth in reversed(range(len(ours))):
                    if ours[nth]:
                        document.remove((*key, at, "hooks", nth))
            elif wanted:
                document.set((*key, at), wanted.pop(0))
            else:
                document.remove((*key, at))
                continue
            at += 1
        for at, group in enumerate(wanted, len(groups)):
            document.set((*key, at), group)
        _prune(document, key, original)


def _prune(document: Document, key: Key, original: Document) -> None:
    """Drop the containers that were made only to hold our entry."""
    while key and document.get(key) in ({}, []) and original.get(key) is None:
        document.remove(key)
        key = key[:-1]


def _list(document: Document, key: Key) -> list[Any]:
    found = document.get(key)
    if found is not None and not isinstance(found, list):
        raise ValueError(f"{dotted(key)} should be a list")
    return found or []


def _our_table(table: Json | None) -> bool:
    """Also true of a server that the user entered by hand as `agent-bridge mcp`."""
    if not isinstance(table, dict):
        return False
    return _mentions_us(table) or str(table.get("command")).removesuffix(".exe").endswith("agent-bridge")


def _mentions_us(value: Any) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    return is_ours(value) or any(_mentions_us(each) for each in inner)
