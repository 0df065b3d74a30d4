"""Sessions, their names, lines and groups."""

from collections.abc import Callable
from typing import Any, get_args

from agent_bridge.model.process import Process
from agent_bridge.model.sessions import Kind, Session, State
from agent_bridge.store.database import Tx, columns

SELECT = f"SELECT {columns(Session, 'sessions')} FROM sessions"
_BY_ID = f"{SELECT} WHERE id = :id"
_BY_NAME = f"{SELECT} JOIN names ON names.session = sessions.id WHERE names.name = :name"
_IN_PROCESS = f"{SELECT} WHERE pid = :pid AND started = :started AND state != 'offline'"
_BY_NATIVE_ID = f"{SELECT} WHERE native_id = :id AND native_id != '' ORDER BY state = 'offline', active_at DESC"
_LISTED = "kind IN ('agent', 'script', 'remote')"
# The index `sessions_described` holds this very expression, which spares a query from working it out for each session.
_DESCRIBED = """lower(name || ' ' || client || ' ' || native_id || ' ' || folder || ' ' || branch || ' ' || title
                || ' ' || doing || ' ' || status)"""


def get(tx: Tx, id: int) -> Session:
    session = tx.one(Session, _BY_ID, id=id)
    assert session, id
    return session


def name_of(tx: Tx, id: int) -> str:
    name: str = tx.value("SELECT name FROM sessions WHERE id = :id", id=id)
    return name


def named(tx: Tx, name: str) -> Session | None:
    return tx.one(Session, _BY_NAME, name=name)


def project_of(tx: Tx, name: str) -> str:
    """Return the project of the session with that name, or nothing if there is none."""
    sql = "SELECT project FROM names CROSS JOIN sessions ON sessions.id = session WHERE names.name = :name"
    return tx.value(sql, name=name) or ""


def with_native_id(tx: Tx, native_id: str) -> list[Session]:
    """Live ones first. There are several when two windows have opened one conversation."""
    return tx.all(Session, _BY_NATIVE_ID, id=native_id)


def in_process(tx: Tx, process: Process) -> list[Session]:
    return tx.all(Session, _IN_PROCESS, pid=process[0], started=process[1])


def ended_without_id(tx: Tx, client: str, folder: str) -> list[Session]:
    """Return the ended agents of that client and folder whose conversations had no id, the latest first."""
    sql = f"""{SELECT} WHERE state = 'offline' AND kind = 'agent' AND client = :client AND folder = :folder
              AND native_id = '' AND job IS NULL AND active_at >= 0 ORDER BY active_at DESC LIMIT 50"""
    return tx.all(Session, sql, client=client, folder=folder)


def live(tx: Tx) -> list[Session]:
    return tx.all(Session, f"{SELECT} INDEXED BY sessions_live WHERE state != 'offline'")


def count_live(tx: Tx) -> int:
    return int(tx.value("SELECT count(*) FROM sessions INDEXED BY sessions_live WHERE state != 'offline'"))


def unsettled(tx: Tx) -> list[Session]:
    """Those on this machine that are paused or in a turn, and so may be waiting for the human."""
    sql = f"""{SELECT} INDEXED BY sessions_unsettled
              WHERE state != 'offline' AND kind != 'remote' AND (state != 'idle' OR paused != '')"""
    return tx.all(Session, sql)


def recent(tx: Tx, since: float, most: int = 1000, remote: bool = True) -> list[Session]:
    """Return the live sessions, then the offline ones that were active since then. Neither the human nor lines.

    Sessions that cannot be resumed are left out, unless `since` is 0, which asks for all of the past.
    """
    sql = f"""{SELECT} WHERE active_at >= :since AND state = 'offline' AND {_LISTED}
              AND (:remote OR kind != 'remote') AND NOT (gone AND :since) ORDER BY active_at DESC LIMIT :most"""
    present = sorted((each for each in live(tx) if remote or each.kind != "remote"), key=lambda each: each.id)
    return present + tx.all(Session, sql, since=since, most=most, remote=remote)


def listing(tx: Tx, since: float, project: str, most: int) -> tuple[list[int], int]:
    """Return the first ids of those that `recent` gives, that project's before others, and how many there are."""
    live = "FROM sessions INDEXED BY sessions_by_project WHERE state != 'offline'"
    ended = f"""FROM sessions INDEXED BY sessions_ended WHERE state = 'offline' AND active_at >= :since AND {_LISTED}
                AND NOT (gone AND :since)"""
    ids: list[int] = []
    for part in (
        f"{live} AND project = :project ORDER BY id",
        f"{live} AND project != :project ORDER BY id",
        f"{ended} ORDER BY project != :project, active_at DESC",
    ):
        if len(ids) < most:
            ids += tx.column(f"SELECT id {part} LIMIT :most", since=since, project=project, most=most - len(ids))
    if len(ids) < most:
        return ids, len(ids)
    return ids, tx.value(f"SELECT (SELECT count(*) {live}) + (SELECT count(*) {ended})", since=since)


def containing(words: str) -> str:
    """Return the GLOB pattern that finds these words, in any case, in a text that `lower` has been applied to."""
    # SQLite's `lower` knows only ASCII, so other letters are given in both cases.
    letters = [c if c.isascii() and c not in "*?[" else f"[{c}{c.upper()[0]}]" for c in words.lower()]
    return f"*{''.join(letters)}*"


def matching(tx: Tx, query: str, project: str, most: int) -> list[int]:
    """Return the ids of those in that state, or with those words in what describes them.

    The one of that very name comes first, then live ones, that project's, and the latest.
    """
    query = query.lower()
    wanted = f"SELECT id FROM sessions INDEXED BY sessions_described WHERE {_DESCRIBED} GLOB :pattern"
    if query in get_args(State):
        wanted += " UNION SELECT id FROM sessions WHERE state = :query OR (:query = 'limited' AND limit_text != '')"
    sql = f"""SELECT id FROM sessions WHERE id IN ({wanted}) AND {_LISTED} ORDER BY lower(name) != :query,
              state = 'offline', project != :project, iif(state = 'offline', -active_at, id) LIMIT :most"""
    return tx.column(sql, query=query, pattern=containing(query), project=project, most=most)


def report_changes(tx: Tx, changed: Callable[[int], None]) -> bool:
    """As `Tx.report_writes`, for each session whose record, mail or tasks are written."""
    ids_written = {
        "UPDATE ON sessions": "SELECT new.id AS id",
        "UPDATE OF name ON sessions": "SELECT id FROM sessions WHERE line = new.id OR successor = new.id",
        "UPDATE OF title ON tasks": "SELECT session AS id FROM assignments WHERE task = new.id",
    }
    for table in ("deliveries", "assignments"):
        ids_written[f"INSERT ON {table}"] = "SELECT new.session AS id"
        ids_written[f"UPDATE ON {table}"] = "SELECT new.session AS id UNION ALL SELECT old.session"
        ids_written[f"DELETE ON {table}"] = "SELECT old.session AS id"
    return tx.report_writes("session_changed", changed, ids_written)


def add(tx: Tx, name: str, kind: Kind, **fields: Any) -> Session:
    session = get(tx, tx.insert("INSERT INTO sessions (name, kind) VALUES (:name, :kind)", name=name, kind=kind))
    rename(tx, session, name)
    update(tx, session, **fields)
    return session


def update(tx: Tx, session: Session, **fields: Any) -> None:
    """Change the row and the record alike. What has not changed is not written, which spares a sync."""
    if changes := {name: value for name, value in fields.items() if getattr(session, name) != value}:
        tx.update("sessions", changes, id=session.id)
        for name, value in changes.items():
            setattr(session, name, value)


def rename(tx: Tx, session: Session, name: str) -> None:
    tx.run("INSERT OR REPLACE INTO names VALUES (:name, :id)", name=name, id=session.id)
    update(tx, session, name=name)


def free_name(tx: Tx, wanted: str) -> str:
    taken = tx.column("SELECT lower(name) FROM names WHERE name BETWEEN :name AND :name || '-:'", name=wanted)
    numbered = [wanted, *(f"{wanted}-{number}" for number in range(2, len(taken) + 3))]
    lowered = set(taken)
    return next(name for name in numbered if name.lower() not in lowered)


def with_prompts(tx: Tx) -> list[Session]:
    return tx.all(Session, f"{SELECT} WHERE kind = 'agent' AND title || doing || question || instruction != ''")


def instruction(tx: Tx, id: int) -> str:
    text: str = tx.value("SELECT instruction FROM sessions WHERE id = :id", id=id)
    return text


def set_instruction(tx: Tx, id: int, text: str) -> None:
    tx.update("sessions", {"instruction": text}, id=id)


def predecessors(tx: Tx, id: int) -> list[Session]:
    """Return the sessions whose place this one has taken in its window."""
    return tx.all(Session, f"{SELECT} WHERE successor = :id ORDER BY id", id=id)


def redirect(tx: Tx, former: int, heir: int) -> None:
    """Make the heir the successor of the former's predecessors too, so that no chain has to be followed."""
    tx.run("UPDATE sessions SET successor = :heir WHERE successor = :former", former=former, heir=heir)


def limited(tx: Tx) -> list[Session]:
    """Return the sessions on this machine whose client has run out, offline ones included."""
    return tx.all(Session, f"{SELECT} INDEXED BY sessions_limited WHERE limit_text != '' AND kind = 'agent'")


def clients_by_last_use(tx: Tx) -> list[str]:
    sql = "SELECT client FROM sessions WHERE kind = 'agent' ORDER BY active_at DESC LIMIT 200"
    return list(dict.fromkeys(tx.column(sql)))


def lines(tx: Tx) -> list[Session]:
    """Return the lines. One that has been removed keeps its row, but its name no longer leads to it."""
    named = "(SELECT session FROM names WHERE names.name = sessions.name) = id"
    return tx.all(Session, f"{SELECT} WHERE kind = 'line' AND {named} ORDER BY name")


def on_line(tx: Tx, line: int) -> list[Session]:
    """The most recently active first."""
    return tx.all(Session, f"{SELECT} WHERE line = :line ORDER BY active_at DESC", line=line)


def offline_with_line_mail(tx: Tx, line: int) -> list[Session]:
    """The line itself and its offline members, if mail that came through the line is queued for them."""
    sql = f"""{SELECT} WHERE (id = :line OR line = :line) AND state = 'offline' AND EXISTS (
                  SELECT 1 FROM deliveries WHERE session = sessions.id AND state = 'queued' AND line = :line)"""
    return tx.all(Session, sql, line=line)


def wakes_since(tx: Tx, id: int, awake: float) -> int:
    return int(tx.value("SELECT count(*) FROM wakes WHERE session = :id AND awake >= :awake", id=id, awake=awake))


def forget_wakes(tx: Tx, id: int, before: float) -> None:
    tx.run("DELETE FROM wakes WHERE session = :id AND awake < :before", id=id, before=before)


def add_wake(tx: Tx, id: int, awake: float) -> None:
    tx.run("INSERT INTO wakes VALUES (:id, :awake)", id=id, awake=awake)


def add_edit(tx: Tx, checkout: str, path: str, id: int) -> list[Session]:
    """Record an edit. If it is the session's first of that file, returns the live others that have edited it."""
    values = {"project": checkout, "path": path, "id": id}
    if not tx.run("INSERT OR IGNORE INTO edits VALUES (:project, :path, :id)", **values):
        return []
    sql = f"""{SELECT} JOIN edits ON edits.session = sessions.id
              WHERE edits.project = :project AND path = :path AND id != :id AND state != 'offline'"""
    return tx.all(Session, sql, **values)


def wakeable(tx: Tx, id: int) -> bool:
    """Whether it is an agent at all, and either live or a job, which mail starts again."""
    sql = "SELECT 1 FROM sessions WHERE id = :id AND kind = 'agent' AND (state != 'offline' OR job)"
    return bool(tx.value(sql, id=id))


def live_processes(tx: Tx) -> list[tuple[int, int, float]]:
    """Return the id, pid and start time of each live session on this machine."""
    return tx.rows("SELECT id, pid, started FROM sessions INDEXED BY sessions_live WHERE state != 'offline' AND pid")
