"""Remembers which project each session began in, because its folder may later be removed or used for another.

This cannot be worked out again from the transcripts, so it is kept beside the index and outlives it. The file has a
JSON line for each session, and holds ids and paths only.
"""

import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import msgspec

from agent_bridge.clients import records
from agent_bridge.model.transcript import Bookmark, Facts
from agent_bridge.search.protocol import Place
from agent_bridge.system import repos


class Places:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._unsaved: list[Place] = []
        self._by_folder: dict[str, Place] = {}
        self._worktrees: dict[str, str] = {}  # the project of each worktree that git lists
        self._asked: set[str] = set()  # the projects whose lists have been read since the last `save`

    @cached_property
    def _by_session(self) -> dict[str, Place]:
        found = {}
        if self._path.exists():
            for _, record in records.lines(str(self._path), Bookmark(Facts())):
                try:
                    place = msgspec.convert(record, Place)
                except msgspec.ValidationError:
                    continue
                found[place.session] = self._by_folder[place.folder] = place
        return found

    def all(self) -> list[Place]:
        """Gives the latest record of each folder."""
        return list(self._by_folder.values()) if self._by_session else []

    def transcript(self, session: str) -> str:
        """Gives the path by which the client itself named a session's transcript, if the bridge saw it run."""
        known = self._by_session.get(session)
        return known.transcript if known else ""

    def learn(self, place: Place) -> None:
        """Takes in what the daemon saw while a session ran. What is already known of a session stays."""
        if place.session not in self._by_session:
            place.folder = os.path.realpath(place.folder)
            self._keep(place)

    def of(self, session: str, parent: str, folder: str, suspects: Iterable[str]) -> Place:
        """Places a session that began in `folder`. That may be a deleted worktree of one of the `suspects`."""
        if not os.path.isabs(folder) or "\0" in folder:
            # It was written on another system, or as a digest.
            return Place(session, folder, folder, folder)
        folder = os.path.realpath(folder)
        now = repos.locate(folder)
        own = [each for name in (session, parent) if (each := self._by_session.get(name))]
        known = next((each for each in own if each.folder == folder), None)
        if not known and not os.path.isdir(folder):
            known = self._of_removed(folder, own, suspects)
        place = Place(session, folder, now.project, now.root, self.transcript(session))
        if known:
            place.project = known.project
            place.root = known.root or (now.root if now.project == known.project and os.path.isdir(folder) else "")
        if place != self._by_session.get(session):
            self._keep(place)
        return place

    def save(self) -> None:
        self._asked.clear()
        if self._unsaved:
            with self._path.open("ab") as file:
                # The first line break ends a line that a crash has left unfinished.
                file.write(b"\n" + msgspec.json.Encoder().encode_lines(self._unsaved))
            self._unsaved.clear()

    def _keep(self, place: Place) -> None:
        self._by_session[place.session] = self._by_folder[place.folder] = place
        self._unsaved.append(place)

    def _of_removed(self, folder: str, own: list[Place], suspects: Iterable[str]) -> Place | None:
        if known := self._by_folder.get(folder):
            return known
        gone = [str(each) for each in (Path(folder), *Path(folder).parents) if not os.path.isdir(each)]
        for other in own + self.all():
            # Another session ran elsewhere in the same checkout, or this one moved there.
            top = other.root or other.folder
            is_related = top in gone or (other in own and Path(other.folder).is_relative_to(folder))
            if is_related and other.project != other.folder:
                return other
        for project in {*suspects, *(each.project for each in self.all())} - self._asked:
            self._asked.add(project)
            self._worktrees |= dict.fromkeys(_registered_worktrees(project), project)
        return next((Place("", folder, self._worktrees[root], root) for root in gone if root in self._worktrees), None)


def _registered_worktrees(project: str) -> list[str]:
    """Git goes on listing a worktree whose folder was simply deleted."""
    roots = []
    for entry in records.listing(os.path.join(project, ".git", "worktrees"))[1]:
        try:
            link = Path(entry, "gitdir").read_text(errors="replace").strip()
        except OSError:
            continue
        roots.append(os.path.dirname(os.path.realpath(os.path.join(entry, link))))
    return roots
