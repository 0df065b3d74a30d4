"""`config.toml`. Every setting has a default, and the file need not exist."""

import sys
import tomllib
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field

from agent_bridge.model.errors import BadInput

Count = Annotated[int, Meta(ge=1)]
Seconds = Annotated[float, Meta(gt=0)]


class Section(Struct, forbid_unknown_fields=True, frozen=True):
    pass


class Search(Section, frozen=True):
    exclude: list[str] = []


class Jobs(Section, frozen=True):
    concurrency: Count = 4
    depth: Count = 2
    time_limit: Seconds = 3600
    approval_timeout: Seconds = 600
    reuse_approvals: bool = True


class Config(Section, frozen=True):
    human: str = ""
    max_hops: Count = 20
    wake_streak: Count = 15
    wakes_per_hour: Count = 60
    stall_after: Seconds = 1800
    archive_after: Seconds = 30 * 86_400
    idle_exit: Seconds = 600
    transport: Literal["unix", "tcp"] = "tcp" if sys.platform == "win32" else "unix"
    port: Annotated[int, Meta(ge=0, le=65_535)] = 8787
    bell: bool = True
    search: Search = field(default_factory=Search)
    jobs: Jobs = field(default_factory=Jobs)


def load(home: Path) -> Config:
    path = home / "config.toml"
    try:
        return msgspec.convert(tomllib.loads(path.read_text("utf-8-sig")), Config)
    except FileNotFoundError:
        return Config()
    except (OSError, ValueError) as error:
        raise BadInput(f"{path} cannot be used: {error}.", "Correct it, as UTF-8 TOML, or remove it.") from error
