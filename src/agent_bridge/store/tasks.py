"""The task ledger."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from agent_bridge.model.sessions import HUMAN
from agent_bridge.model.tasks import FINAL, MOVES, Assignment, Status, Stuck, Task
from agent_bridge.model.text import PREVIEW, Kept
from agent_bridge.store import records, texts
from agent_bridge.store.database import NEWEST, Tx, columns

SELECT = f"SELECT {columns(Task, 'tasks')} FROM tasks"
_PARTS = f"SELECT {columns(Assignment, 'assignments')} FROM assignments"
# A task is in the project of its delegator, and in that of each assignee.
_IN_PROJECT = """(:project = '' OR (SELECT project FROM sessions WHERE sessions.id = delegator) = :project OR EXISTS (
    SELECT 1 FROM assignments CROSS JOIN sessions ON sessions.id = session
    WHERE task = tasks.id AND project = :project))"""
_FIELDS = Task.__struct_fields__[1:]
_INSERT = f"INSERT INTO tasks ({', '.join(_FIELDS)}) VALUES (:{', :'.join(_FIELDS)})"
_WATCHED = "open AND problem = '' AND status NOT IN ('pending', 'blocked')"
_STUCK = "open AND (problem != '' OR status = 'blocked')"


def add(tx: Tx, task: Task, prompt: str | Kept, priors: list[int]) -> None:
    task.id = tx.insert(_INSERT, **asdict(task))
    kept = texts.keep(tx, prompt)
    tx.run("INSERT INTO prompts VALUES (:id, :text, :rest)", id=task.id, text=kept.start, rest=kept.rest)
    for prior in priors:
        tx.run("INSERT OR IGNORE INTO task_order VALUES (:id, :prior)", id=task.id, prior=prior)


def next_id(tx: Tx) -> int:
    return int(tx.value("SELECT coalesce(max(id), 0) + 1 FROM tasks"))


def get(tx: Tx, id: int) -> Task | None:
    return tx.one(Task, f"{SELECT} WHERE id = :id", id=id)


def known(tx: Tx, id: int) -> Task:
    """The task that another record names."""
    task = get(tx, id)
    assert task, f"t{id} is named by a record, but is not stored"
    return task


def prompt(tx: Tx, id: int) -> str:
    return texts.whole(tx, kept_prompt(tx, id))


def kept_prompt(tx: Tx, id: int) -> Kept:
    return Kept(*tx.rows("SELECT text, rest FROM prompts WHERE task = :id", id=id)[0])


def update(tx: Tx, task: Task, **fields: Any) -> None:
    tx.update("tasks", fields, id=task.id)
    for name, value in fields.items():
        setattr(task, name, value)


def assign(tx: Tx, task: int, session: int) -> None:
    sql = "INSERT OR REPLACE INTO assignments (task, session, status) VALUES (:task, :session, 'pending')"
    tx.run(sql, task=task, session=session)


def unassign(tx: Tx, task: int, session: int) -> None:
    tx.run("DELETE FROM assignments WHERE task = :task AND session = :session", task=task, session=session)


def update_part(tx: Tx, part: Assignment, **fields: Any) -> None:
    """Change the row and the record alike. Only `core/tasks` calls this, and only its lifecycle sets a status."""
    if "result" in fields:
        kept = texts.keep(tx, fields["result"])
        fields |= {"result": kept.start, "result_rest": kept.rest}
    closing = {"open": False} if fields.get("status") in FINAL else {}
    tx.update("assignments", fields | closing, task=part.task, session=part.session)
    for name, value in fields.items():
        setattr(part, name, value)


def parts(tx: Tx, task: int) -> list[Assignment]:
    return tx.all(Assignment, f"{_PARTS} WHERE task = :task", task=task)


def open_parts(tx: Tx, session: int, most: int = 1000) -> list[Assignment]:
    sql = f"{_PARTS} WHERE session = :session AND open = 1 ORDER BY task LIMIT :most"
    return tx.all(Assignment, sql, session=session, most=most)


def open_taken(tx: Tx, session: int, most: int) -> list[Task]:
    """Return the tasks in which the session has an open assignment, oldest first."""
    sql = f"{SELECT} WHERE id IN ({_TAKEN} 1 ORDER BY task LIMIT :most) ORDER BY id"
    return tx.all(Task, sql, session=session, most=most)


def holders(tx: Tx, task: int, most: int) -> list[tuple[str, str, str]]:
    """Return the name and branch of each assignee, and the problem that it has with the task."""
    sql = """SELECT name, branch, assignments.problem FROM assignments CROSS JOIN sessions ON id = session
             WHERE task = :task LIMIT :most"""
    return tx.rows(sql, task=task, most=most)


def open_ids(tx: Tx, session: int) -> list[int]:
    """As `open_taken`, but all of them, and only their ids."""
    return tx.column(f"{_TAKEN} 1", session=session)


def parts_in_hand(tx: Tx, session: int, offered_after: float = -1, most: int = 1000) -> list[Assignment]:
    """Return the open assignments whose offer has reached the session, less those being checked. Newest first."""
    sql = f"""{_PARTS} WHERE session = :session AND open = 1 AND status != 'checking' AND offered_at > :after
              AND (SELECT state FROM deliveries WHERE message = offer AND deliveries.session = :session)
                  IN ('delivered', 'answered') ORDER BY task DESC LIMIT :most"""
    return tx.all(Assignment, sql, session=session, after=offered_after, most=most)


def part_of(tx: Tx, task: int, session: int) -> Assignment | None:
    return tx.one(Assignment, f"{_PARTS} WHERE task = :task AND session = :session", task=task, session=session)


def stuck_parts(tx: Tx) -> list[Assignment]:
    return tx.all(Assignment, f"{_PARTS} WHERE {_STUCK} ORDER BY task")


class HeldUp(Struct):
    """An assignment that waits on the human, with what `needs` says of its task and its assignee."""

    task: int
    session: int
    status: Status
    stuck: Stuck
    problem: str
    result: str  # its start
    title: str
    pool: str
    address: str
    name: str
    project: str
    since: float  # of the task's last step
    has_followers: bool


def held_up(tx: Tx) -> list[HeldUp]:
    """Return the human's own assignments, then the stuck ones, less those that wait for an agent's limit to reset."""

    def among(where: str) -> list[HeldUp]:
        sql = f"""SELECT task, session, part.status, stuck, part.problem, substr(result, 1, 4001),
                      tasks.title, pool, address, name, project,
                      (SELECT at FROM task_steps WHERE task = tasks.id ORDER BY number DESC LIMIT 1),
                      EXISTS (SELECT 1 FROM task_order WHERE prior = tasks.id)
                  FROM (SELECT * FROM assignments WHERE {where}) AS part
                  CROSS JOIN tasks ON tasks.id = task CROSS JOIN sessions ON sessions.id = session
                  WHERE NOT (stuck = 'limited' AND retry_at IS NOT NULL AND kind = 'agent') ORDER BY task"""
        return tx.all(HeldUp, sql)

    return among(f"session = {HUMAN} AND open = 1 AND offer") + among(f"{_STUCK} AND session != {HUMAN}")


def report_changes(tx: Tx, changed: Callable[[int], None]) -> bool:
    """As `Tx.report_writes`, for each task that is written, or whose assignee gets another name or project."""
    ids_written = {
        "UPDATE ON tasks": "SELECT new.id AS id",
        "INSERT ON task_steps": "SELECT new.task AS id",
        "INSERT ON task_order": "SELECT new.prior AS id",
        "UPDATE ON assignments": "SELECT new.task AS id",
        "INSERT ON assignments": "SELECT new.task AS id",
        "DELETE ON assignments": "SELECT old.task AS id",
        "UPDATE OF name, project ON sessions": "SELECT task AS id FROM assignments WHERE session = new.id AND open = 1",
    }
    return tx.report_writes("task_changed", changed, ids_written)


def retrying_parts(tx: Tx) -> list[Assignment]:
    """The open assignments that have a time to retry, the earliest first."""
    return tx.all(Assignment, f"{_PARTS} WHERE open AND retry_at IS NOT NULL ORDER BY retry_at")


def is_stuck(tx: Tx, task: int) -> bool:
    return bool(tx.value(f"SELECT 1 FROM assignments WHERE task = :task AND {_STUCK} LIMIT 1", task=task))


def quiet_parts(tx: Tx, before: float) -> list[Assignment]:
    return tx.all(Assignment, f"{_PARTS} WHERE {_WATCHED} AND heard <= :before ORDER BY heard LIMIT 200", before=before)


def overdue(tx: Tx, awake: float) -> list[Task]:
    return tx.all(Task, f"{SELECT} WHERE ended_at IS NULL AND deadline <= :awake LIMIT 200", awake=awake)


def next_due(tx: Tx, stall_after: float) -> float | None:
    deadline = tx.value("SELECT min(deadline) FROM tasks WHERE ended_at IS NULL AND deadline IS NOT NULL")
    heard = tx.value(f"SELECT min(heard) FROM assignments WHERE {_WATCHED}")
    return min((due for due in (deadline, heard and heard + stall_after) if due is not None), default=None)


def untold(tx: Tx) -> list[Task]:
    return tx.all(Task, f"{SELECT} INDEXED BY tasks_untold WHERE ended_at IS NOT NULL AND notice IS NULL")


def batch_has_more(tx: Tx, task: Task) -> bool:
    """Whether another outcome is on its way. A stuck task may never end, nor one that waits in a batch with it."""
    fellows = "FROM tasks WHERE batch = :batch AND batch != '' AND notice IS NULL AND id != :id"
    stuck = f"EXISTS (SELECT 1 FROM assignments WHERE task = tasks.id AND {_STUCK})"
    sql = f"""SELECT 1 {fellows} AND NOT {stuck}
              AND (status != 'pending' OR NOT EXISTS (SELECT 1 {fellows} AND {stuck})) LIMIT 1"""
    return bool(task.batch and tx.value(sql, batch=task.batch, id=task.id))


_POOLED = "INDEXED BY tasks_pooled WHERE pool != '' AND ended_at IS NULL"


def waiting_for_members(tx: Tx, most: int = -1) -> list[Task]:
    """Oldest first."""
    return tx.all(Task, f"{SELECT} {_POOLED} AND waits_for = 'member' ORDER BY id LIMIT :most", most=most)


def pool_holders(tx: Tx) -> dict[int, str]:
    """The sessions that have a pooled task now, each with that task's pool."""
    sql = f"""SELECT session, pool FROM assignments JOIN (SELECT id, pool FROM tasks {_POOLED} AND waits_for = '')
              ON task = id WHERE status != 'pending'"""
    return dict(tx.rows(sql))


def stepped_by(tx: Tx, task: int, status: str) -> set[int]:
    """The sessions that have taken a step of that kind."""
    return set(
        tx.column("SELECT session FROM task_steps WHERE task = :task AND status = :status", task=task, status=status)
    )


def given_open(tx: Tx, delegator: int, most: int) -> list[Task]:
    sql = f"{SELECT} INDEXED BY tasks_open WHERE delegator = :id AND ended_at IS NULL ORDER BY id LIMIT :most"
    return tx.all(Task, sql, id=delegator, most=most)


_GIVEN = "SELECT id FROM tasks WHERE delegator = :session"
_GIVEN_OPEN = "SELECT id FROM tasks INDEXED BY tasks_open WHERE delegator = :session AND ended_at IS NULL"
_TAKEN = "SELECT task AS id FROM assignments WHERE session = :session AND open ="
_MY_PART = "EXISTS (SELECT 1 FROM assignments WHERE task = tasks.id AND +session = :session)"
_RARE = "SELECT count(*) < 1000 FROM (SELECT 1 FROM tasks WHERE status = :status LIMIT 1000)"


def _for_role(role: str | None, given: list[str], taken: list[str]) -> list[str]:
    return {"given": given, "taken": taken}.get(role or "", given + taken)


def listing(
    tx: Tx, session: int | None, most: int, status: str | None = None, role: str | None = None, before: int = NEWEST
) -> list[Task]:
    """A session's tasks, or everyone's, newest first. `status` may also be `open`."""
    wanted = "status = :status" if status != "open" else "ended_at IS NULL"
    if session is None and status == "open":
        arms = [f"SELECT id FROM tasks WHERE status = '{each}'" for each in MOVES]
    elif session is None:
        arms = [f"SELECT id FROM tasks WHERE {wanted if status else 1}"]
    elif status in FINAL and tx.value(_RARE, status=status):
        # Few of a busy session's tasks may have this status, so it is quicker to go through those that have it.
        mine = _for_role(role, ["+delegator = :session"], [_MY_PART])
        arms = [f"SELECT id FROM tasks WHERE status = :status AND ({' OR '.join(mine)})"]
    else:
        opens = [int(status not in FINAL)] if status else [0, 1]  # the values of `open` to look under
        given = [(_GIVEN if 0 in opens else _GIVEN_OPEN) + (f" AND +{wanted}" if status else "")]
        check = f" AND (SELECT {wanted} FROM tasks WHERE tasks.id = task)" if status else ""
        taken = [f"{_TAKEN} {flag}{check}" for flag in opens]
        arms = _for_role(role, given, taken)
    union = " UNION ".join(f"SELECT id FROM ({arm} AND id < :before ORDER BY id DESC LIMIT :most)" for arm in arms)
    sql = f"{SELECT} WHERE id IN ({union}) ORDER BY id DESC LIMIT :most"
    return tx.all(Task, sql, session=session, status=status, before=before, most=most)


def changed(
    tx: Tx,
    session: int | None,
    most: int,
    status: str | None,
    role: str | None,
    before: int,
    since: float,
    project: str,
) -> list[Task]:
    """As `listing`, but only the tasks that have had a step since then. An empty path means all projects."""
    conditions = ["id < :before", _IN_PROJECT]
    if session is not None:
        conditions.append(f"({' OR '.join(_for_role(role, ['+delegator = :session'], [_MY_PART]))})")
    if status:
        conditions.append("ended_at IS NULL" if status == "open" else "status = :status")
    if since:
        conditions.append(
            """id IN (SELECT id FROM tasks INDEXED BY tasks_ended WHERE ended_at >= :since UNION ALL
                      SELECT id FROM tasks AS open INDEXED BY tasks_open WHERE ended_at IS NULL
                      AND EXISTS (SELECT 1 FROM task_steps WHERE task = open.id AND at >= :since))"""
        )
    sql = f"{SELECT} WHERE {' AND '.join(conditions)} ORDER BY id DESC LIMIT :most"
    return tx.all(Task, sql, session=session, status=status, before=before, most=most, since=since, project=project)


def priors(tx: Tx, task: int) -> list[Task]:
    return tx.all(Task, f"{SELECT} JOIN task_order ON prior = id WHERE task = :task", task=task)


def prior_ids(tx: Tx, task: int) -> list[int]:
    return tx.column("SELECT prior FROM task_order WHERE task = :task", task=task)


def followers(tx: Tx, task: int) -> list[Task]:
    return tx.all(Task, f"{SELECT} JOIN task_order ON task = id WHERE prior = :task AND +status = 'pending'", task=task)


def failed_priors(tx: Tx) -> list[Task]:
    """The tasks that have ended other than as done, and for which another still waits."""
    awaited = "SELECT prior FROM tasks AS next CROSS JOIN task_order ON task = next.id WHERE next.status = 'pending'"
    return tx.all(Task, f"{SELECT} WHERE id IN ({awaited}) AND +ended_at IS NOT NULL AND +status != 'done'")


def waiting_behind(tx: Tx, *priors: int) -> list[int]:
    """The tasks that cannot start until these are done."""
    sql = """WITH RECURSIVE behind (id) AS (
                 SELECT task FROM task_order WHERE prior IN (SELECT value FROM json_each(:priors))
                 UNION SELECT task FROM task_order JOIN behind ON prior = behind.id
             ) SELECT id FROM behind JOIN tasks USING (id) WHERE status = 'pending' ORDER BY id"""
    return tx.column(sql, priors=str(list(priors)))


def held_behind(tx: Tx, task: int) -> int:
    return len(waiting_behind(tx, task))


def add_step(
    tx: Tx, task: int, at: float, session: int, status: str, note: str | Kept, progress: int | None = None
) -> None:
    words = note if isinstance(note, str) else note.start
    sql = """INSERT INTO task_steps SELECT :task, coalesce(max(number), 0) + 1, :at, :session, :status, :progress, :note
             FROM task_steps WHERE task = :task"""
    tx.run(sql, task=task, at=at, session=session, status=status, progress=progress, note=words[:PREVIEW])


def author(tx: Tx, task: int) -> int:
    """Who wrote the prompt. Its delegator may since have taken it over."""
    return int(tx.value("SELECT session FROM task_steps WHERE task = :task AND number = 1", task=task) or 0)


def steps(tx: Tx, task: int, most: int = -1) -> list[tuple[float, str, str, int | None, str]]:
    """When, who, status, progress and note of the last `most`, oldest first."""
    sql = """SELECT at, name, task_steps.status, progress, note FROM task_steps JOIN sessions ON id = session
             WHERE task = :task ORDER BY number DESC LIMIT :most"""
    return tx.rows(sql, task=task, most=most)[::-1]


def last_step(tx: Tx, task: int, status: str) -> tuple[float, int] | None:
    """When the task last took a step of that kind, and who took it."""
    sql = "SELECT at, session FROM task_steps WHERE task = :task AND status = :status ORDER BY number DESC LIMIT 1"
    return next(iter(tx.rows(sql, task=task, status=status)), None)


def ended_in_batches(tx: Tx, batches: list[str], most: int) -> list[Task]:
    sql = f"{SELECT} WHERE batch = :batch AND batch != '' AND ended_at IS NOT NULL ORDER BY id LIMIT :most"
    return [task for batch in sorted(set(batches)) for task in tx.all(Task, sql, batch=batch, most=most)]


def count_steps(tx: Tx, task: int, status: str) -> int:
    sql = "SELECT count(*) FROM task_steps WHERE task = :task AND status = :status"
    return int(tx.value(sql, task=task, status=status))


def set_context_start(tx: Tx, task: int, start: int) -> None:
    """Note where the prompt proper ends, for a task that was given with a separate context."""
    records.set_fact(tx, f"context of {task}", start)


def context_start(tx: Tx, task: int) -> int:
    return int(records.fact(tx, f"context of {task}", 0))
