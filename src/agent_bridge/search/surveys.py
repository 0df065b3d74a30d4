"""Projects, past sessions and their statistics."""

import shlex
from itertools import pairwise

from msgspec.structs import asdict

from agent_bridge import clients
from agent_bridge.model.transcript import DIGEST, Facts
from agent_bridge.search.index import Index, Source, in_project
from agent_bridge.search.library import READERS
from agent_bridge.search.protocol import About, Condition, Listing, Project, Sessions, Statistics, Summary
from agent_bridge.search.words import fold

MOST_PROBLEMS = 10


def about(source: Source) -> About:
    folder = "" if source.folder.startswith(DIGEST) else source.folder
    found = About(id=source.session, client=source.client, title=source.title, folder=folder, parent=source.parent)
    if source.projects and (folder or source.is_notes):
        found.project = source.projects[0]
    if not source.is_notes and source.parent != "unknown":
        reader = READERS[source.client]
        if source.account:
            found.variables = clients.account_variables(source.client, source.account)
        if hasattr(reader, "variables"):
            found.variables |= reader.variables(source.address)
        words = [f"cd {shlex.quote(folder)} &&"] if folder else []
        words += [f"{name}={shlex.quote(value)}" for name, value in found.variables.items()]
        found.resume = " ".join([*words, shlex.join(reader.resume(source.parent or source.session))])
    return found


def transcripts(index: Index) -> list[Source]:
    """Gives those with something to show or a problem to report, most recently active first."""
    listed = [each for each in index.sources.values() if not each.is_notes and not each.excluded]
    distinct: dict[object, Source] = {}
    for each in sorted(listed, key=_active, reverse=True):
        # A session that was copied to another account or database is listed once, where it was last used.
        if each.added or each.problem:
            distinct.setdefault(each.id if each.problem else (each.client, each.parent, each.session), each)
    return list(distinct.values())


def sessions(index: Index, ask: Sessions) -> Listing:
    words = fold(ask.query).split()
    found = [
        each
        for each in filter(in_project(ask.project), transcripts(index))
        if (ask.subagents or not each.parent)
        and ask.client in ("", each.client)
        and all(word in fold(f"{each.title} {each.folder} {each.session} {each.client}") for word in words)
    ]
    return Listing([_summary(index, each) for each in found[ask.skip : ask.skip + ask.limit]], len(found))


def projects(index: Index) -> list[Project]:
    found: dict[str, Project] = {}
    for each in transcripts(index):
        name = about(each).project
        project = found.setdefault(name, Project(name, 0, [], 0, _active(each)))
        project.sessions += not each.parent
        project.size += each.stamp.size if each.stamp else 0
        project.clients = sorted({*project.clients, each.client})
    return list(found.values())


def statistics(index: Index, source: Source) -> Statistics:
    facts = mark.facts if (mark := index.mark(source)) else Facts()
    recorded = facts.context_tokens and facts.context_window
    return Statistics(
        **asdict(_summary(index, source)),
        **{name: value for name, value in asdict(facts).items() if name not in Summary.__struct_fields__},
        subagents=len({each.session for each in index.sources.values() if each.parent == source.session}),
        context_percent=round(100 * facts.context_tokens / facts.context_window) if recorded else None,
    )


def condition(index: Index) -> Condition:
    listed = transcripts(index)
    problems = [(each.address, each.problem) for each in listed if each.problem]
    size = index.db.pragma("page_count") * index.db.pragma("page_size")
    return Condition(len(listed), len(problems), dict(problems[:MOST_PROBLEMS]), size)


def _summary(index: Index, source: Source) -> Summary:
    rows = index.rows(
        "SELECT role, final, at FROM entries WHERE source = ? AND kind = 'text' ORDER BY position", source.id
    )
    # A reply is the text that ends a turn. Where the client does not mark it, it is the last before another speaks.
    replies = sum(
        role == "assistant" and (following != "assistant" if final is None else bool(final))
        for (role, final, _), (following, _, _) in pairwise([*rows, ("", None, 0)])
    )
    return Summary(
        **asdict(about(source)),
        path=source.address,
        size=source.stamp.size if source.stamp else 0,
        started=next((at for _, _, at in rows if at), 0),
        active=_active(source),
        prompts=sum(row[0] == "user" for row in rows),
        replies=replies,
        problem=source.problem,
    )


def _active(source: Source) -> float:
    return source.active or (source.stamp.modified_ns / 1e9 if source.stamp else 0)
