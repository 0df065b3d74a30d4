"""A page of one transcript, at a cost that does not grow with the transcript.

The conversation comes from the index. Thinking and tools are not kept there: for them the index says where in the
file the page begins, and the reader goes on from that place.

Cursors: `before:P` and `from:P` page back and forward from a position, and `rest:P:N` goes on inside one long entry.
A hit's cursor may be `tools:P`, which is `from:P` with tools, and ends in `:N` if the match lies deep in a long entry.
"""

import re
from dataclasses import dataclass

from agent_bridge.model.errors import BadInput, NoTranscript
from agent_bridge.model.transcript import END, SLOTS, Bookmark, Cut, Entry, Facts
from agent_bridge.search.index import Index, Source
from agent_bridge.search.library import READERS
from agent_bridge.search.masking import mask
from agent_bridge.search.protocol import Page, Passage, Read
from agent_bridge.search.surveys import about
from agent_bridge.search.terms import Query, excerpt

TOOL_WIDTH = 1000
MATCH_WIDTH = 2000
OPENING_WIDTH = 4000  # of the entry that a cursor points at, however many others are on the page
LEAST_WIDTH = 300
LONGEST_EXCHANGE = 200
OVERHEAD = 60  # of an entry's heading
ROWS = """
SELECT position, role, text, at, kind FROM entries JOIN texts USING (id)
WHERE source = ? AND kind IN ('text', ?) AND position >= ? AND position < ? ORDER BY position {} LIMIT ?"""
IS_ASIDE = "SELECT 1 FROM entries WHERE source = ? AND position = ? AND kind = 'subagent'"
NTH_AFTER = """
SELECT position FROM entries WHERE source = ? AND kind = 'text' AND position > ? ORDER BY position LIMIT 1 OFFSET ?"""
NTH_BEFORE = """
SELECT position FROM entries WHERE source = ? AND kind = 'text' AND position < ? AND role LIKE ?
ORDER BY position DESC LIMIT 1 OFFSET ?"""


@dataclass
class Window:
    """Which entries are wanted: `count` of those from `start` up to `end`, taken from the front or the back."""

    start: int
    end: int
    count: int
    forward: bool
    single: bool = False  # one entry of any kind, at full width
    skip: int = 0  # characters of the entry at `start`
    asides: bool = False  # also the conversations of subagents in the same file
    after: float = -1  # entries up to this time have been forgotten


def read(index: Index, source: Source, ask: Read, forgotten_until: float) -> Page:
    window = _window(index, source, ask)
    window.after = forgotten_until
    onward = "tools" if ask.cursor.startswith("tools:") else "from"
    ask.tools |= onward == "tools"
    query = Query(ask.query, ask.regex) if ask.query and not window.single else None
    lines = _gather(index, source, ask, window, query)
    positions = sorted(position for position, line in lines.items() if _is_wanted(line, ask))
    anchors = [at for at, position in enumerate(positions) if lines[position].match] if query else range(len(positions))
    chosen = anchors[: window.count] if window.forward else anchors[-window.count :]
    reach = ask.around if query else 0
    near = sorted({each for at in chosen for each in range(max(0, at - reach), min(len(positions), at + reach + 1))})
    wanted = [positions[at] for at in near]
    shown = _fit({at: lines[at] for at in (wanted if window.forward else reversed(wanted))}, ask.budget, window)
    cursor = ""
    if shown and (len(chosen) < len(anchors) or len(shown) < len(wanted)):
        # A page of a subagent's conversation goes on at an entry, so that the next page shows that conversation too.
        following = min(at for at in positions if at > shown[-1]) if window.asides else shown[-1] + 1
        cursor = f"{onward}:{following}" if window.forward else f"before:{shown[0]}"
    if window.single and shown:
        cursor = lines[shown[0]].rest
    newer = f"{onward}:{shown[-1] + 1 if shown else window.start}"
    return Page(about(source), [lines[position] for position in shown], cursor, newer, source.skipped)


def _is_wanted(line: Passage, ask: Read) -> bool:
    return (not ask.roles or line.role in ask.roles) and line.at >= ask.since


def _window(index: Index, source: Source, ask: Read) -> Window:
    if not ask.cursor and ask.since_prompt:
        prompt = _nth_before(index, source, END, 0, "user") or _nth_before(index, source, END, 0, "peer")
        return Window(prompt, END, max(ask.last, LONGEST_EXCHANGE), forward=True)
    place = re.fullmatch(r"(before|from|tools|rest):([0-9]{1,19})(?::([0-9]{1,9}))?", ask.cursor or f"before:{END}")
    if not place or (position := int(place[2])) > END:
        raise BadInput(f"{ask.cursor[:60]!r} is not a cursor of a transcript.", "Use one that a page or a hit gave.")
    if place[1] == "rest":
        return Window(position, position + 1, 1, forward=True, single=True, skip=int(place[3] or 0))
    if place[1] == "before":
        return Window(0, position, ask.last, forward=False)
    asides = bool(index.rows(IS_ASIDE, source.id, position))
    return Window(position, END, ask.last, forward=True, skip=int(place[3] or 0), asides=asides)


def _nth_before(index: Index, source: Source, position: int, nth: int, role: str = "%") -> int:
    found = index.rows(NTH_BEFORE, source.id, position, role, nth)
    return found[0][0] if found else 0


def _gather(index: Index, source: Source, ask: Read, window: Window, query: Query | None) -> dict[int, Passage]:
    """The window's entries by position, and at least one more if there are more."""
    is_filtered = bool(query or ask.roles or ask.since)
    if not (ask.thinking or ask.tools or window.single):
        sql = ROWS.format("ASC" if window.forward else "DESC")
        other_kind = "subagent" if window.asides else "text"
        rows = index.db.execute(
            sql, (source.id, other_kind, window.start, window.end, -1 if is_filtered else window.count + 1)
        )
        return {row[0]: _line(Entry(*row), ask, window, query) for row in rows}
    back_from, nth = (window.start + 1, 0) if window.forward else (0 if is_filtered else window.end, window.count)
    if window.forward and not (query or window.single):
        # A rewind of anything on the page lies before the next entry that still stands, so reading can stop there.
        for (position,) in index.rows(NTH_AFTER, source.id, window.start, window.count):
            window.end = position + 1
    reader = READERS[source.client]
    mark = reader.seek(index.mark(source) or Bookmark(Facts()), _nth_before(index, source, back_from, nth))
    wanted = {"text": True, "thinking": ask.thinking, "subagent": ask.tools or window.asides}
    entries: dict[int, Passage] = {}
    try:
        for changes in reader.read(source.address, mark):
            for change in changes:
                if isinstance(change, Cut):
                    _cut(entries, change)
                elif change.position >= window.end + SLOTS:
                    return entries
                elif change.at <= window.after:
                    continue
                elif window.start <= change.position < window.end and (
                    window.single or wanted.get(change.kind, ask.tools)
                ):
                    change.text = mask(change.text)
                    if not query or ask.around or query.matches(change.text):
                        entries[change.position] = _line(change, ask, window, query)
    except OSError as error:
        raise NoTranscript(f"{source.address} cannot be read: {error}.") from error
    return entries


def _cut(entries: dict[int, Passage], cut: Cut) -> None:
    for position in [position for position in entries if cut.start <= position < cut.end]:
        del entries[position]


def _line(entry: Entry, ask: Read, window: Window, query: Query | None) -> Passage:
    opens = entry.position == window.start
    skip = window.skip if opens else 0
    line = Passage(entry.role, entry.text[skip:], entry.at, entry.kind, position=entry.position)
    width = ask.budget - OVERHEAD
    if entry.role == "tool" and not window.single:
        width = min(width, OPENING_WIDTH if opens else TOOL_WIDTH)
    elif query:
        width = min(width, MATCH_WIDTH)
    if ask.width and not window.single:
        width = min(width, ask.width)
    if query and query.matches(entry.text):
        line.match = True
        if len(line.text) > width and not query.matches(line.text[:width]):
            line.text, line.more = excerpt(entry.text, query.start(entry.text), width), len(entry.text) - width
            line.rest = f"rest:{entry.position}:0"
            return line
    _shorten(line, entry.position, width, skip)
    if skip and not window.single:
        line.skipped = skip
    return line


def _shorten(line: Passage, position: int, width: int, skip: int) -> None:
    if len(line.text) > width:
        line.text, line.more = line.text[:width], line.more + len(line.text) - width
        line.rest = f"rest:{position}:{skip + width}"


def _fit(lines: dict[int, Passage], budget: int, window: Window) -> list[int]:
    """Shortens the longest lines until all fit, then drops the last. Gives the positions that stay, in order."""
    room = budget - OVERHEAD * len(lines)
    width = budget
    for left, length in zip(range(len(lines), 0, -1), sorted(len(line.text) for line in lines.values()), strict=True):
        if length * left > room:
            width = max(room // left, LEAST_WIDTH)
            break
        room -= length
    kept: list[int] = []
    for position, line in lines.items():
        if position == window.start and not line.match:
            _shorten(line, position, max(width, min(OPENING_WIDTH, budget)), window.skip)
        elif not line.match:
            _shorten(line, position, width, 0)
        budget -= len(line.text) + OVERHEAD
        if budget < 0 and kept:
            break
        kept.append(position)
    return sorted(kept)
