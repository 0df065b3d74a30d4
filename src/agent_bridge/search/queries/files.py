"""Finds the sessions that read or changed a file, in whichever worktree of its project they worked."""

import os
from dataclasses import dataclass
from pathlib import PurePosixPath

from agent_bridge.model.text import joined
from agent_bridge.model.transcript import Entry
from agent_bridge.search.index import Source, file_name
from agent_bridge.search.places import Places
from agent_bridge.search.queries.scope import Match, Scope
from agent_bridge.system import repos
from agent_bridge.system.exclusions import IGNORES_CASE

NAMED = "SELECT source, position, path, at, changed FROM files WHERE name = ? AND at >= ? AND at < ?"
BELOW = "SELECT source, position, path, at, changed FROM files WHERE instr(lower(path), ?) AND at >= ? AND at < ?"


@dataclass(slots=True)
class Touch:
    source: Source
    position: int
    path: str
    at: float
    changed: bool


def touches(scope: Scope, places: Places) -> list[Touch]:
    """Finds the calls that named the file in the question, or a file below it if it ends in a slash."""
    wanted = _plain(scope.ask.file)
    is_folder = wanted.endswith("/")
    sql, key = (BELOW, f"{file_name(wanted[:-1])}/") if is_folder else (NAMED, file_name(wanted))
    ending = wanted if wanted.startswith("/") else f"/{wanted}"
    exact: list[Touch] = []
    loose: list[Touch] = []
    tops: dict[tuple[int, str], bool] = {}
    for number, position, path, at, changed in scope.index.rows(sql, key, scope.ask.since, scope.until):
        source, plain = scope.index.sources[number], _plain(path)
        if not scope.covers(source):
            continue
        touch = Touch(source, position, path, at, bool(changed))
        start = plain.find(ending) if is_folder else len(plain) - len(ending)
        if start < 0 or not plain.startswith(ending, start):
            if os.path.isabs(wanted) and _plain(os.path.realpath(path)) == wanted:
                exact.append(touch)
            continue
        if (number, top := path[:start]) not in tops:
            tops[number, top] = not top or _is_top(top, scope.ask.file_project, source, places)
        (exact if tops[number, top] else loose).append(touch)
    # A name or the end of a path will do, unless it is also the whole path of a file that is there.
    return exact or (loose if not scope.ask.file_project and not os.path.isabs(wanted) else [])


def latest_by_session(found: list[Touch]) -> list[Match]:
    """Gives a match for each session, the newest first. It points at the last change, or else at the last reading."""
    by_session: dict[tuple[str, str], dict[tuple[int, str], Touch]] = {}
    for touch in found:
        by_session.setdefault((touch.source.client, touch.source.session), {})[touch.position, touch.path] = touch
    matches = []
    for distinct in by_session.values():
        own = list(distinct.values())
        last = max(own, key=lambda each: (each.changed, each.at, each.position))
        changes = sum([each.changed for each in own])
        did = joined(
            " and ",
            changes and f"changed {_times(changes)}",
            changes < len(own) and f"read {_times(len(own) - changes)}",
        )
        others = len({each.path for each in own}) - 1
        text = joined(" ", last.path, others and f"and {others} more") + f": {did}"
        entry = Entry(last.position, "tool", text, max(each.at for each in own), "call")
        matches.append(Match(last.source.id, last.source, entry))
    return sorted(matches, key=lambda each: -each.entry.at)


def _times(number: int) -> str:
    return "once" if number == 1 else f"{number} times"


def _plain(path: str) -> str:
    path = path.replace("\\", "/")
    return path.lower() if IGNORES_CASE else path


def _is_top(folder: str, project: str, source: Source, places: Places) -> bool:
    """Whether a folder is, or was, the top of a worktree of the project, which by default is the session's own."""
    real, projects = os.path.realpath(folder), [project] if project else source.projects
    if real in projects:
        return True
    is_its_own = real == source.root if source.root else PurePosixPath(source.folder).is_relative_to(folder)
    if is_its_own and source.projects == projects:
        return True
    if os.path.isdir(real):
        place = repos.locate(real)
        return place.root == real and place.project in projects
    return any(real == (each.root or each.folder) and each.project in projects for each in places.all())
