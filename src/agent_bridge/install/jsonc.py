"""Edits JSON, with comments and trailing commas, in place.

Comments and trailing commas are blanked in a copy of the same length, so the standard decoder does the parsing
and its offsets hold for the real text.
"""

import json
import re
from typing import Any, NamedTuple

from agent_bridge.clients.target import Key
from agent_bridge.install.document import TextDocument

STRING = r'"(?:[^"\\]++|\\.)*+"'
COMMENT = re.compile(rf"({STRING})|//[^\r\n]*|/\*.*?\*/", re.DOTALL)
TRAILING_COMMA = re.compile(rf"({STRING}|[\[{{]\s*,)|,(?=\s*[\]}}])", re.DOTALL)
TOKEN = re.compile(r"[^\s,:]")
SPACE = " \t\r\n"
DECODER = json.JSONDecoder(parse_constant=str)


class Child(NamedTuple):
    name: str | int
    start: int
    value: int
    end: int


class JsonDocument(TextDocument):
    def _parse(self) -> dict[str, Any]:
        self._bare = _blank(COMMENT, self.text)
        if not self._bare.strip(SPACE):
            self.text += (self.newline if self.text.strip() else "") + "{}" + self.newline
            return self._parse()
        self._strict = _blank(TRAILING_COMMA, self._bare)
        data = DECODER.decode(self._strict)
        if not isinstance(data, dict):
            raise ValueError("it should hold one object, in { }")
        return data

    def _set(self, key: Key, value: Any) -> str:
        text = self.text
        opening, children, closing = self._container(key[:-1])
        # A container on one line stays on one line; an empty one opens up, unless the whole file is one line.
        spread = "\n" in (text[opening:closing] if children else text.strip()) or not self.data
        if child := _named(children, key[-1]):
            return text[: child.value] + self._render(value, self._indent(child.start), spread) + text[child.end :]
        outer = self._indent(opening)
        indent = self._indent(children[-1].start) if children else outer + self._step()
        name = f"{json.dumps(key[-1], ensure_ascii=False)}: " if isinstance(key[-1], str) else ""
        new = (self.newline + indent if spread else " " * bool(children)) + name + self._render(value, indent, spread)
        at = len(text[:closing].rstrip(SPACE))  # After any comment, which belongs to what it follows.
        if not children:
            return text[:at] + new + (self.newline + outer) * (spread and "\n" not in text[at:closing]) + text[at:]
        last = children[-1].end
        if "," in self._bare[last:closing]:
            return text[:at] + new + "," + text[at:]
        return text[:last] + "," + text[last:at] + new + text[at:]

    def _remove(self, key: Key) -> str:
        text = self.text
        opening, children, closing = self._container(key[:-1])
        child = _named(children, key[-1])
        assert child
        index = children.index(child)
        comma = self._bare.find(",", child.end, closing)
        if comma < 0 and index:
            comma = self._bare.find(",", children[index - 1].end)
        start = len(text[: child.start].rstrip(SPACE))
        if self._bare[start - 1] == " " and not re.match(r",?\r?\n", text[child.end :]):
            start = child.start  # The line break ends a comment, which would otherwise swallow what follows.
        if len(children) == 1 and not (text[opening + 1 : start] + text[child.end : closing]).strip(SPACE + ","):
            return text[: opening + 1] + text[closing:]
        if comma >= child.end:
            return text[:start] + text[child.end : comma] + text[comma + 1 :]
        head = text[:start] if comma < 0 else text[:comma] + text[comma + 1 : start]
        return head + text[child.end :]

    def _container(self, key: Key) -> tuple[int, list[Child], int]:
        """Where the object or list opens, what it holds, and where it closes."""
        opening = self._token(0)
        if key:
            child = _named(self._container(key[:-1])[1], key[-1])
            assert child
            opening = child.value
        children: list[Child] = []
        at = self._token(opening + 1)
        while self._strict[at] not in "]}":
            name: str | int = len(children)
            value = at
            if self._strict[opening] == "{":
                name, after_name = DECODER.raw_decode(self._strict, at)
                value = self._token(after_name)
            children.append(Child(name, at, value, DECODER.raw_decode(self._strict, value)[1]))
            at = self._token(children[-1].end)
        return opening, children, at

    def _token(self, at: int) -> int:
        found = TOKEN.search(self._strict, at)
        assert found
        return found.start()

    def _indent(self, at: int) -> str:
        line = self.text[self.text.rfind("\n", 0, at) + 1 : at]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def _step(self) -> str:
        found = re.search(r'^([ \t]+)"', self.text, re.MULTILINE)
        return found[1] if found else "  "

    def _render(self, value: Any, indent: str, spread: bool) -> str:
        text = json.dumps(value, indent=self._step() if spread else None, ensure_ascii=False)
        return text.replace("\n", self.newline + indent)


def _blank(pattern: re.Pattern[str], text: str) -> str:
    """Spaces in place of each match, but for those of group 1. Line breaks stay, so errors name the right line."""
    return pattern.sub(lambda match: match[1] or re.sub(r"[^\n]", " ", match[0]), text)


def _named(children: list[Child], name: str | int) -> Child | None:
    """Of a repeated key the last one counts, as it does for the clients."""
    return next((child for child in reversed(children) if child.name == name), None)
