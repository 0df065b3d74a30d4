"""`config.toml`. Every setting has a default, and the file need not exist."""

import os
import re
import shlex
import sys
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from agent_bridge.model.errors import BadInput
from agent_bridge.system import exclusions, repos

Count = Annotated[int, Meta(ge=1)]
Seconds = Annotated[float, Meta(gt=0)]

FILE = "config.toml"
FOREVER = 10 * 365 * 86_400.0


class Section(Struct, forbid_unknown_fields=True, frozen=True):
    def __post_init__(self) -> None:
        # TOML's `inf` means no limit, but timers and JSON need a number.
        for name in self.__struct_fields__:
            if isinstance(value := getattr(self, name), float) and value > FOREVER:
                msgspec.structs.force_setattr(self, name, FOREVER)


class Search(Section, frozen=True):
    exclude: list[str] = []

    def __post_init__(self) -> None:
        for written in self.exclude:
            exclusions.expand(written)


class Jobs(Section, frozen=True):
    concurrency: Count = 4
    depth: Count = 2
    time_limit: Seconds = 3600
    approval_timeout: Seconds = 600
    reuse_approvals: bool = True


class Checks(Section, frozen=True):
    concurrency: Count = 2
    time_limit: Seconds = 900


class Project(Section, frozen=True):
    """What the user has set for a folder. It is never read from a repository, where an agent could change it."""

    check: str = ""  # a shell command that must pass before work counts as done
    setup: str = ""  # a shell command, run once in each new worktree
    allow: list[str] = []  # patterns of commands that a job which may write runs unasked
    on_limit: list[str] = []  # who carries on at a usage limit, or "wait"; if empty, the human is asked
    budget: Annotated[float, Meta(ge=0)] | None = None  # US dollars a day


class Agent(Section, frozen=True):
    command: str | list[str]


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
    checks: Checks = field(default_factory=Checks)
    projects: dict[str, Project] = {}  # by real path, each with what it inherits from the sections above it
    agents: dict[str, list[str]] = {}  # the command that starts each ACP agent, by the name that `spawn` takes

    def project(self, folder: str) -> Project:
        """Return the settings for a folder: those of the nearest section at or above it.

        A folder in a worktree has the settings of the same folder in the main checkout. No process is started.
        """
        if not (self.projects and folder):
            return Project()
        place = repos.locate(folder)
        path = Path(os.path.realpath(folder))
        if place.project != place.common_dir:  # a submodule's or a bare repository's is no checkout
            path = place.project / path.relative_to(place.root)
        for each in (path, *path.parents):
            if str(each) in self.projects:
                return self.projects[str(each)]
        return Project()


def load(home: Path) -> Config:
    path = home / FILE
    try:
        return parse(path.read_text("utf-8-sig"))
    except FileNotFoundError:
        return Config()
    except (OSError, ValueError) as error:
        raise BadInput(f"{path} cannot be used: {error}.", "Correct it, as UTF-8 TOML, or remove it.") from error


def parse(text: str) -> Config:
    """Read the file's text. A `ValueError` says what is wrong with it."""
    document = tomllib.loads(text)
    if isinstance(sections := document.get("projects"), dict):
        document["projects"] = _projects(sections)
    if isinstance(agents := document.get("agents"), dict):
        document["agents"] = {name: _agent_command(name, written) for name, written in agents.items()}
    return msgspec.convert(document, Config)


def _agent_command(name: str, written: object) -> list[str]:
    """Return an agent's command as words. It is written as a line or a list, alone or as a section's `command`."""
    try:
        if not re.fullmatch(r"[a-z][a-z0-9_-]{0,23}", name):
            raise ValueError("a name is up to 24 small letters, digits, - and _, and starts with a letter")
        command = msgspec.convert(written if isinstance(written, dict) else {"command": written}, Agent).command
        if isinstance(command, str) and sys.platform == "win32":  # where a backslash is part of a path
            command = [word.strip('"') for word in shlex.split(command, posix=False)]
        elif isinstance(command, str):
            command = shlex.split(command)
        if not (command and command[0]) or "\0" in "".join(command):
            raise ValueError('give the command that starts it, as in qwen = "qwen --acp"')
    except ValueError as error:
        raise ValueError(f"in [agents], {name}: {error}") from None
    return command


def project_path(written: str) -> str:
    """Return the real path of the folder that a section is named for."""
    path = os.path.expanduser(os.path.expandvars(written.strip()))
    if not os.path.isabs(path) or "*" in path:
        raise ValueError('name one folder by its whole path, as in [projects."~/work/shop"]')
    return os.path.realpath(path)


def _projects(sections: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Check each section, and give it the keys that it leaves to the sections above it."""
    own: dict[str, dict[str, Any]] = {}
    for written, section in sections.items():
        try:
            if (path := project_path(written)) in own:
                raise ValueError(f"another section is also for {path}")
            for key in ("allow", "on_limit"):
                if isinstance(section, dict) and isinstance(section.get(key), str):
                    section[key] = [section[key]]
            read = msgspec.convert(section, Project)
            for command in (read.check, read.setup, *read.allow):
                if "\u00a0" in command:  # as when it was copied from a web page
                    raise ValueError(f"{command!a} has a no-break space, which a shell does not take for a space")
        except ValueError as error:
            raise ValueError(f'in [projects."{written}"]: {error}') from None
        own[path] = section
    merged: dict[str, dict[str, Any]] = {}
    for path, section in own.items():
        merged[path] = {}
        for above in reversed(Path(path).parents):
            merged[path] |= own.get(str(above), {})
        merged[path] |= section
    return merged
