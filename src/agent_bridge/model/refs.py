"""References such as m42, t7, d3.1, a2 and t7@laptop: the one parser and printer."""

import re
from collections.abc import Mapping
from typing import Literal, cast

from msgspec import Struct

from agent_bridge.model.errors import BadInput

RefKind = Literal["m", "t", "d", "a"]
NOUNS: dict[RefKind, str] = {"m": "message", "t": "task", "d": "document", "a": "approval"}

MACHINE = "[a-z0-9][a-z0-9-]{0,31}"
# The shape of a reference on this machine. It has no groups, so that other patterns can hold it.
SHAPE = r"[mtda][0-9]{1,15}(?:\.[0-9]{1,8})?"
_REF = re.compile(rf"([mtda])([0-9]{{1,15}})(?:\.([0-9]{{1,8}}))?(?:@({MACHINE}))?", re.I | re.A)
_IN_TEXT = re.compile(r"\b([mtda])([0-9]{1,15})\b(?!@)")
_NUMBER = re.compile("[0-9]{1,15}")


class Ref(Struct, frozen=True):
    kind: RefKind
    number: int
    version: int | None = None  # of a document
    machine: str = ""  # empty for this one

    def __str__(self) -> str:
        version = "" if self.version is None else f".{self.version}"
        machine = f"@{self.machine}" if self.machine else ""
        return f"{self.kind}{self.number}{version}{machine}"


def parse(text: str) -> Ref | None:
    """Return the reference that the text is, on any machine, or None if it is something else."""
    if not (found := _REF.fullmatch(text.strip())):
        return None
    kind = cast(RefKind, found[1].lower())
    if found[3] and kind != "d":
        return None
    return Ref(kind, int(found[2]), int(found[3]) if found[3] else None, (found[4] or "").lower())


def local(text: str) -> Ref | None:
    """Return the reference that the text is, unless it is another machine's."""
    ref = parse(text)
    return ref if ref and not ref.machine else None


def first(text: str, kind: RefKind) -> Ref | None:
    """Return the first reference of that kind in a text."""
    return next((Ref(kind, int(found[2])) for found in _IN_TEXT.finditer(text) if found[1] == kind), None)


def rename(text: str, names: Mapping[Ref, Ref]) -> str:
    """Put other references in place of some that a text holds, as when it crosses to another machine."""
    by_text = {str(old): str(new) for old, new in names.items()}
    return _IN_TEXT.sub(lambda found: by_text.get(found[0], found[0]), text)


def expect(text: str, *kinds: RefKind) -> Ref:
    """Read a reference that must be of one of these kinds. A bare number will do where there is only one kind."""
    if _NUMBER.fullmatch(number := text.strip()):
        if len(kinds) == 1:
            return Ref(kinds[0], int(number))
        choices = " or ".join(f"{kind}{number} for the {NOUNS[kind]}" for kind in kinds)
        raise BadInput(f"{number} could mean more than one thing here.", f"Write {choices}.")
    if (ref := local(text)) and ref.kind in kinds:
        return ref
    examples = " or ".join(f"{kind}7" for kind in kinds)
    raise BadInput(f"{text[:60]!r} is not the kind of reference needed here.", f"It looks like {examples}.")
