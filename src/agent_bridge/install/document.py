"""What JSON and TOML files have in common: reading by key, and edits that are logged and checked."""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from agent_bridge.clients.target import Key

BOM = "\ufeff"


@dataclass(frozen=True)
class Edit:
    """One edit, for showing. It never holds what was there before, which may be a secret."""

    sign: str
    key: Key
    value: Any = None


class TextDocument(ABC):
    """Raises ValueError for text that it cannot parse, and for an edit that does not fit what is there."""

    def __init__(self, content: bytes | None) -> None:
        text = (content or b"").decode()
        self._bom = BOM if text.startswith(BOM) else ""
        self.text = text.removeprefix(BOM)
        self.newline = "\r\n" if "\r\n" in text else "\n"
        self.data = self._parse()
        self.edits: list[Edit] = []

    def content(self) -> bytes:
        return (self._bom + self.text).encode()

    def get(self, key: Key) -> Any:
        value: Any = self.data
        for step in key:
            if not holds(value, step):
                return None
            value = value[step]
        return value

    def set(self, key: Key, value: Any) -> None:
        if self.get(key) == value:
            return
        self.edits.append(Edit("+" if self.get(key) is None else "~", key, value))
        while self.get(key[:-1]) is None:
            key, value = key[:-1], [value] if isinstance(key[-1], int) else {key[-1]: value}
        expected, parent = self._copy(key)
        if isinstance(parent, list) and isinstance(key[-1], int):
            parent[key[-1] : key[-1] + 1] = [value]
        elif isinstance(parent, dict) and isinstance(key[-1], str):
            parent[key[-1]] = value
        else:
            raise ValueError(f"{dotted(key[:-1])} should be a {'list' if isinstance(key[-1], int) else 'table'}")
        self._accept(self._set(key, value), expected, key)

    def remove(self, key: Key) -> None:
        if holds(self.get(key[:-1]), key[-1]):
            self.edits.append(Edit("-", key))
            expected, parent = self._copy(key)
            del parent[key[-1]]
            self._accept(self._remove(key), expected, key)

    def _copy(self, key: Key) -> tuple[Any, Any]:
        """A copy of the data, and the parent of `key` in it."""
        root: Any = copy.copy(self.data)
        parent = root
        for step in key[:-1]:
            parent[step] = copy.copy(parent[step])
            parent = parent[step]
        return root, parent

    def _accept(self, text: str, expected: Any, key: Key) -> None:
        self.text = text
        self.data = self._parse()
        if _substance(self.data) != _substance(expected):
            raise ValueError(f"{dotted(key)} is written in a way that cannot be edited safely, such as twice")

    @abstractmethod
    def _parse(self) -> dict[str, Any]: ...

    @abstractmethod
    def _set(self, key: Key, value: Any) -> str:
        """The text with that value, whose parent exists."""

    @abstractmethod
    def _remove(self, key: Key) -> str: ...


def holds(container: Any, step: str | int) -> bool:
    if isinstance(step, int):
        return isinstance(container, list) and step < len(container)
    return isinstance(container, dict) and step in container


def dotted(key: Key) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in key).removeprefix(".")


def _substance(value: Any) -> Any:
    """The value without empty tables and lists, which in TOML can go with their last key or row."""
    if not isinstance(value, dict):
        return value
    return {name: inner for name, each in value.items() if (inner := _substance(each)) not in ({}, [])}
