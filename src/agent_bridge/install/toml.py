"""Edits TOML in place, a statement at a time.

tomlkit only ever sees the one statement being changed: given a whole file, it regroups tables that are apart.
"""

import re
from collections import Counter
from typing import Any, NamedTuple

import tomli
import tomlkit

from agent_bridge.clients.target import Key
from agent_bridge.install.document import TextDocument

NAME = re.compile(r"""(?:"(?:[^"\\]|\\.)*"|'[^']*'|[^="'])+""")


class Statement(NamedTuple):
    """A header, or a key with its value."""

    table: Key
    key: Key
    start: int
    end: int


class TomlDocument(TextDocument):
    def _parse(self) -> dict[str, Any]:
        return tomli.loads(self.text, parse_float=str)

    def _set(self, key: Key, value: Any) -> str:
        if owner := self._assignment(key):
            return self._rewrite(owner, key, value)
        if isinstance(key[-1], int):
            key, value = key[:-1], [value]
        if _is_rows(value):
            return self._insert(len(self.text), _rows(key, value)[not self.text :])
        if isinstance(value, dict):
            if self.get(key) is None:
                return self._insert(len(self.text), ["", *_table(key, value)][not self.text :])
            part = TomlDocument(self.text.encode())
            for name, inner in value.items():
                part.set((*key, name), inner)
            for name in self.get(key).keys() - value.keys():
                part.remove((*key, name))
            return part.text
        parent = key[:-1]
        siblings = [each for each in self._statements() if _within(parent, each.table) and _within(each.key, parent)]
        if not siblings:
            return self._insert(len(self.text), ["", *_table(parent, {key[-1]: value})])
        return self._insert(siblings[-1].end, [_line(key[len(siblings[-1].table) :], value)])

    def _remove(self, key: Key) -> str:
        if (owner := self._assignment(key)) and owner.key != key:
            return self._rewrite(owner, key, None)
        text = self.text
        for each in reversed(self._statements()):
            if _within(each.key, key):
                head = text[: each.start]
                if each.key == each.table and head.endswith(self.newline * 2):
                    head = head.removesuffix(self.newline)
                text = head + text[each.end :]
        return text

    def _statements(self) -> list[Statement]:
        statements: list[Statement] = []
        table: Key = ()
        counts: Counter[Key] = Counter()  # of the tables in each array of tables
        start = 0
        for line in re.finditer(r".*\n|.+", self.text):
            source = self.text[start : line.end()]
            try:
                parsed = tomli.loads(source)
            except tomli.TOMLDecodeError:
                continue  # The value goes on in the next line.
            if source.lstrip().startswith("["):
                table = _key_of(parsed)
                if source.lstrip().startswith("[["):
                    counts[table] += 1
                    table += (counts[table] - 1,)
                statements.append(Statement(table, table, start, line.end()))
            elif parsed and (name := NAME.match(source)):
                statements.append(Statement(table, table + _key_of(tomli.loads(name[0] + "=0")), start, line.end()))
            start = line.end()
        return statements

    def _assignment(self, key: Key) -> Statement | None:
        """The statement whose value is, or contains, that key's."""
        return next((each for each in self._statements() if each.key != each.table and _within(key, each.key)), None)

    def _rewrite(self, statement: Statement, key: Key, value: Any) -> str:
        parsed = tomlkit.parse(self.text[statement.start : statement.end])
        parent: Any = parsed
        for step in key[len(statement.table) : -1]:
            parent = parent[step]
        if value is None:
            del parent[key[-1]]
        elif isinstance(parent, list) and key[-1] == len(parent):
            parent.append(tomlkit.value(_inline(value)))
        else:
            parent[key[-1]] = tomlkit.value(_inline(value))
        return self.text[: statement.start] + parsed.as_string() + self.text[statement.end :]

    def _insert(self, at: int, lines: list[str]) -> str:
        head = self.text[:at]
        head += self.newline * (head[-1:] not in ("", "\n"))
        return head + "".join(line + self.newline for line in lines) + self.text[at:]


def _within(key: Key, outer: Key) -> bool:
    return key[: len(outer)] == outer


def _key_of(parsed: Any) -> Key:
    """The dotted key of a lone statement, from its nested tables."""
    if not isinstance(parsed, dict) or not parsed:
        return ()
    [(name, inner)] = parsed.items()
    return (name, *_key_of(inner))


def _name(key: Key) -> str:
    return ".".join(tomlkit.key(str(step)).as_string() for step in key)


def _line(key: Key, value: Any) -> str:
    return f"{_name(key)} = {_inline(value)}"


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(_line((name,), inner) for name, inner in value.items()) + " }"
    return str(tomlkit.item(value).as_string())


def _is_rows(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(row, dict) for row in value)


def _rows(key: Key, rows: list[dict[str, Any]]) -> list[str]:
    """The lines of tables in an array, each after an empty line. They are not inline, so the user can add more."""
    lines = []
    for row in rows:
        lines += ["", f"[[{_name(key)}]]", *(_line((name,), value) for name, value in row.items())]
    return lines


def _table(key: Key, value: dict[Any, Any]) -> list[str]:
    """The lines of a new table. One that holds only tables needs no header of its own."""
    if value and all(map(_is_rows, value.values())):
        return [line for name, inner in value.items() for line in _rows((*key, name), inner)][1:]
    if value and all(isinstance(inner, dict) for inner in value.values()):
        return [line for name, inner in value.items() for line in _table((*key, name), inner)]
    return [f"[{_name(key)}]", *(_line((name,), inner) for name, inner in value.items())]
