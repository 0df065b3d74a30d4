"""Showing and writing a project's section of config.toml."""

import json
import os
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import msgspec

from agent_bridge import config
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Result, arg, op
from agent_bridge.model.errors import BadInput, Forbidden, Unavailable
from agent_bridge.model.sessions import HUMAN
from agent_bridge.system import repos, toolchains

KEYS = config.Project.__struct_fields__


class ProjectSettings(Result):
    project: str
    file: str
    check: str
    setup: str
    allow: list[str]
    on_limit: list[str]
    budget: float | None
    suggested: dict[str, str]  # for keys that are not set, from the files that the project has

    def render(self) -> str:
        values = {key: value for key in KEYS if (value := getattr(self, key)) or value == 0}
        rows = [f"# {self.file}", f"[projects.{_toml(self.project)}]"]
        rows += [f"{key} = {_toml(value)}" for key, value in values.items()] or ["# Nothing is set."]
        if self.suggested:
            options = " ".join(f"--{key} {shlex.quote(value)}" for key, value in self.suggested.items())
            rows += ["", "The project's files suggest:", f"agent-bridge settings {options}"]
        elif not self.check:
            rows += ["", "Work is not tested until you name a check:", "agent-bridge settings --check COMMAND"]
        return "\n".join(rows)


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


@op()
def settings(
    ctx: Context,
    folder: Annotated[str, arg("A folder of the project; by default this one")] = "",
    *,
    check: Annotated[str | None, arg("The command that must pass before work counts as done")] = None,
    setup: Annotated[str | None, arg("The command that prepares each new worktree")] = None,
    allow: Annotated[str | None, arg("Add a pattern of commands that jobs which may write run unasked")] = None,
    on_limit: Annotated[list[str] | None, arg("Who carries on at a usage limit, or: wait")] = None,
    budget: Annotated[float | None, arg("US dollars a day")] = None,
    unset: Annotated[list[str] | None, arg("Remove these keys")] = None,
) -> ProjectSettings:
    """Show a project's settings and suggest those that it lacks, or write them to config.toml.

    Only the human can write them.
    """
    here = ctx.origin.folder or ctx.caller.folder
    if not os.path.isdir(path := os.path.join(here, os.path.expanduser(folder))):
        raise BadInput(f"{path or folder!r} is not a folder.", "Name a folder of the project.")
    if unknown := set(unset or ()) - set(KEYS):
        raise BadInput(f"{min(unknown)!r} is not a project's setting.", f"Use one of: {', '.join(KEYS)}.")
    place = repos.locate(path)
    project = place.root if place.project == place.common_dir else place.project
    changes: dict[str, Any] = {"check": check, "setup": setup, "on_limit": on_limit, "budget": budget}
    changes = {key: value for key, value in changes.items() if value is not None}
    current = config.load(ctx.hub.home).project(project)  # a file that cannot be used is named, and left alone
    if allow:
        changes["allow"] = list(dict.fromkeys([*([] if "allow" in (unset or ()) else current.allow), allow]))
    if changes or unset:
        if ctx.caller.id != HUMAN:
            raise Forbidden("Only the human changes a project's settings.", "Ask them to run this command.")
        _write(ctx.hub.home / config.FILE, project, changes, unset or [])
        current = config.load(ctx.hub.home).project(project)
    suggested = {key: value for key, value in toolchains.suggest(project).items() if not getattr(current, key)}
    file = str(ctx.hub.home / config.FILE)
    return ProjectSettings(project, file, suggested=suggested, **msgspec.structs.asdict(current))


def _write(file: Path, project: str, changes: dict[str, Any], unset: list[str]) -> None:
    """Change the project's section. The user's comments and other settings stay."""
    import tomlkit

    file = file.resolve()  # it may be a link into the user's dotfiles
    document = tomlkit.parse(file.read_text("utf-8-sig") if file.exists() else "")
    sections = document.setdefault("projects", tomlkit.table(is_super_table=True))
    name = next((each for each in sections if config.project_path(each) == project), _shortened(project))
    section = sections.setdefault(name, {})
    for key in unset:
        section.pop(key, None)
    section.update(changes)
    draft = file.with_name(f"{file.name}.new")
    try:
        config.parse(text := tomlkit.dumps(document))
        draft.write_text(text, "utf-8")
        draft.replace(file)
    except ValueError as error:
        raise BadInput(f"That would make {file} unusable: {error}.", "Nothing was changed.") from None
    except OSError as error:
        raise Unavailable(f"{file} cannot be written: {error.strerror}.", "Check space and permissions.") from None


def _shortened(project: str) -> str:
    with suppress(ValueError):
        return Path("~", Path(project).relative_to(Path.home().resolve())).as_posix()
    return project
