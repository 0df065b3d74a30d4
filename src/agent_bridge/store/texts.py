"""Long texts. A row holds the start of its text, and the rest is in passages, which never change.

So a row stays cheap to read and to update, and a task and its mail share one copy. A caller's long text is *staged*:
its passages are written in small transactions before the call's own, which then only has to name them.
"""

import json
from collections.abc import Iterator, Sequence

from agent_bridge.model.text import Kept, Passage, Staged
from agent_bridge.store.database import Tx

START, PASSAGE = 32_000, 250_000  # characters
# The columns that list passages. Each has an index of its rows that are not empty.
LISTS = {
    "messages": ["rest"],
    "prompts": ["rest"],
    "assignments": ["result_rest"],
    "versions": ["context_rest", "body_rest"],
}


def keep(tx: Tx, *parts: str | Kept) -> Kept:
    """Join the parts into a text that a row can hold. Passages that are stored already are shared, not copied."""
    start, pending = "", ""
    passages: list[Passage] = []
    for part in (_as_kept(tx, each) for each in parts):
        pending += part.start
        if part.rest:
            if not passages:
                start, pending = pending[:START], pending[START:]
            passages += [*_write(tx, pending), *part.passages]
            pending = ""
    if not passages:
        start, pending = pending[:START], pending[START:]
    return Kept.of(start, [*passages, *_write(tx, pending)])


def joined(tx: Tx, separator: str, *parts: str | Kept) -> Kept:
    """Keep the parts that are not empty as one text, with the separator between them."""
    separated = [each for part in parts if part for each in (separator, part)]
    return keep(tx, *separated[1:])


def _as_kept(tx: Tx, text: str | Kept) -> Kept:
    if isinstance(text, Kept):
        return text
    for staged in tx.staged:
        if staged.text is text and staged.is_whole:
            staged.is_used = True
            return Kept.of(text[:START], staged.passages)
    return Kept(text)


def _write(tx: Tx, text: str, start: int = 0) -> Iterator[Passage]:
    for at in range(start, len(text), PASSAGE):
        piece = text[at : at + PASSAGE]
        yield tx.insert("INSERT INTO passages (text) VALUES (:text)", text=piece), len(piece)


def stage(tx: Tx, staged: Staged) -> Iterator[None]:
    """Write one passage at each step."""
    for passage in _write(tx, staged.text, START):
        staged.passages.append(passage)
        yield


def whole(tx: Tx, text: Kept) -> str:
    return between(tx, [text], 0, len(text)) if text.rest else text.start


def between(tx: Tx, parts: Sequence[str | Kept], start: int, end: int) -> str:
    """Return those characters of the text that the parts make up. Only the passages that hold them are read."""
    return "".join(pieces(tx, parts, start, end))


def pieces(tx: Tx, parts: Sequence[str | Kept], start: int, end: int) -> Iterator[str]:
    at = 0
    for part in parts:
        opening, passages = (part, []) if isinstance(part, str) else (part.start, part.passages)
        for id, length in [(0, len(opening)), *passages]:
            if at < end and start < at + length:
                text = tx.value("SELECT text FROM passages WHERE id = :id", id=id) if id else opening
                yield text[max(start - at, 0) : min(end - at, length)]
            at += length


def cut_off(tx: Tx, text: Kept, length: int) -> Kept:
    """Return the same as `text.first`, but with no passage that holds any of the rest."""
    kept = text.first(length)
    shared = Kept.of(kept.start, kept.passages[:-1])
    return keep(tx, shared, between(tx, [kept], len(shared), length))


def ends_with(tx: Tx, text: Kept, ending: str) -> bool:
    return between(tx, [text], len(text) - len(ending), len(text)) == ending


def find(tx: Tx, text: Kept, wanted: str) -> int:
    """Return where the text first has `wanted`, or -1. It holds one passage at a time."""
    overlap, at = "", 0
    for piece in pieces(tx, [text], 0, len(text)):
        if (found := (overlap + piece).find(wanted)) >= 0:
            return at - len(overlap) + found
        overlap, at = (overlap + piece[-len(wanted) :])[-len(wanted) :], at + len(piece)
    return -1


def unused(tx: Tx) -> list[int]:
    """Return the passages that no row lists, and that no call is still to use."""
    # From here on only its row keeps a used text's passages, though the call may wait for a long time.
    tx.staged[:] = [staged for staged in tx.staged if not staged.is_used]
    listed = " UNION ALL ".join(
        f"SELECT value ->> 0 FROM {table}, json_each({column}) WHERE {column} != ''"
        for table, columns in LISTS.items()
        for column in columns
    )
    sql = f"""SELECT id FROM passages WHERE id NOT IN ({listed} UNION ALL SELECT value FROM json_each(:staged)
              UNION ALL SELECT passage FROM outbox WHERE passage IS NOT NULL)"""
    return tx.column(sql, staged=json.dumps([id for staged in tx.staged for id, _ in staged.passages]))


def remove(tx: Tx, passages: list[int]) -> Iterator[None]:
    """Remove one passage at each step."""
    for id in passages:
        tx.run("DELETE FROM passages WHERE id = :id", id=id)
        yield
