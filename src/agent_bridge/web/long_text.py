"""Showing a long text in parts: where each part ends, and which part holds what a search found."""

import asyncio
import re

from markupsafe import Markup
from msgspec import Struct

from agent_bridge.web.markup import markdown, visible

SIZE = 60_000  # characters in a part, roughly
LEEWAY = 6_000  # how much sooner a part may end, so as to end with a paragraph or a line
MOST_WORDS = 20
_FENCE = re.compile(r"^ {0,3}(`{3,}|~{3,})([^`\n]{0,200})$", re.M)


class Part(Struct):
    html: Markup
    number: int  # from 1
    of: int  # 0 if the text is empty


def _boundary(text: str, number: int) -> int:
    """Return where the part with that number ends."""
    latest = number * SIZE
    if not number or latest >= len(text):
        return min(latest, len(text))
    for separator in ("\n\n", "\n", " "):
        if (found := text.rfind(separator, latest - LEEWAY, latest)) >= 0:
            return found + len(separator)
    return latest


def _open_fence(text: str, before: int) -> str:
    """Return the line that opened the block of code in which a place lies, or nothing if it lies in none."""
    opening = None
    for fence in _FENCE.finditer(text, 0, before):
        if not opening:
            opening = fence
        elif fence[1].startswith(opening[1]) and not fence[2].strip():
            opening = None
    return f"{opening[0]}\n" if opening else ""


def place_of(text: str, sought: str) -> int:
    """Return where the words of `sought` stand together, or else where the longest of them stands, or else -1."""
    words = re.findall(r"\w+", sought)[:MOST_WORDS]
    for pattern in [r"\W{1,20}".join(words), *sorted(words, key=len, reverse=True)]:
        if pattern and (found := re.search(pattern, text, re.I)):
            return found.start()
    return -1


def _part(text: str, number: int, sought: str, raw: bool) -> Part:
    parts = -(-len(text) // SIZE)
    if not number:
        place = max(place_of(text, sought), 0) if parts > 1 else 0
        number = place // SIZE + 1
        if place >= _boundary(text, number):
            number += 1
    number = max(min(number, parts), 1)
    start, end = _boundary(text, number - 1), _boundary(text, number)
    return Part(shown(text[start:end] if raw else _open_fence(text, start) + text[start:end], raw), number, parts)


def shown(text: str, raw: bool) -> Markup:
    """Render a text as Markdown, or exactly as it was written."""
    return Markup('<pre class="raw">\n{}</pre>').format(visible(text)) if raw else markdown(text)


async def part(text: str, number: int = 0, sought: str = "", raw: bool = False) -> Part:
    """Render the part with that number, or else the one that holds `sought`. A thread does it, so mail goes on."""
    if len(text) < 1000:
        return _part(text, number, sought, raw)
    return await asyncio.to_thread(_part, text, number, sought, raw)


async def prepare(texts: list[str]) -> None:
    """Render many texts in a thread, so that a template finds them ready."""
    if sum(map(len, texts)) > SIZE // 4:
        await asyncio.to_thread(lambda: [markdown(text) for text in texts])
