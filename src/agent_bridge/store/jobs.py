"""Jobs, approvals, and the stretches of work that tokens are divided by."""

from typing import Any

from msgspec.structs import asdict

from agent_bridge.model.changes import Work
from agent_bridge.model.jobs import Approval, Job
from agent_bridge.model.usage import FOR_EVER, Stretch
from agent_bridge.store.database import Tx, columns
from agent_bridge.store.deliveries import QUIET

_JOBS = f"SELECT {columns(Job, 'jobs')} FROM jobs"
_APPROVALS = f"SELECT {columns(Approval, 'approvals')} FROM approvals"
_OPEN = "INDEXED BY approvals_open WHERE answer = 'open'"


def _insert(tx: Tx, table: str, fields: dict[str, Any]) -> int:
    return tx.insert(f"INSERT INTO {table} ({', '.join(fields)}) VALUES (:{', :'.join(fields)})", **fields)


def add(tx: Tx, job: Job) -> None:
    _insert(tx, "jobs", asdict(job))


def add_approval(tx: Tx, approval: Approval) -> None:
    approval.id = _insert(tx, "approvals", asdict(approval) | {"id": None})


def update(tx: Tx, record: Job | Approval, **fields: Any) -> None:
    """Change the row and the record alike."""
    if changes := {name: value for name, value in fields.items() if getattr(record, name) != value}:
        if isinstance(record, Job):
            tx.update("jobs", changes, session=record.session)
        else:
            tx.update("approvals", changes, id=record.id)
        for name, value in changes.items():
            setattr(record, name, value)


def get(tx: Tx, session: int) -> Job | None:
    return tx.one(Job, f"{_JOBS} WHERE session = :session", session=session)


def live(tx: Tx) -> list[Job]:
    """Oldest first."""
    condition = "INDEXED BY jobs_live WHERE state != 'ended'"
    # This runs after every commit, and a wide query is slow even when it finds nothing.
    if not tx.value(f"SELECT 1 FROM jobs {condition} LIMIT 1"):
        return []
    return tx.all(Job, f"{_JOBS} {condition} ORDER BY task")


def ended(tx: Tx, most: int) -> list[Job]:
    return tx.all(Job, f"{_JOBS} WHERE state = 'ended' ORDER BY task DESC LIMIT :most", most=most)


def with_worktrees(tx: Tx) -> list[Job]:
    return tx.all(Job, f"{_JOBS} WHERE worktree != '' AND state = 'ended' ORDER BY task")


def with_worktree_for(tx: Tx, task: int) -> Job | None:
    """Return the job that has done the task in a worktree, or is to do it."""
    sql = f"""{_JOBS} WHERE worktree != '' AND session IN (
                  SELECT session FROM work WHERE task = :task UNION SELECT session FROM assignments WHERE task = :task)
              ORDER BY session DESC LIMIT 1"""
    return tx.one(Job, sql, task=task)


def work(tx: Tx, task: int) -> Work | None:
    return tx.one(Work, f"SELECT {columns(Work, 'work')} FROM work WHERE task = :task", task=task)


def set_work(tx: Tx, job: Job, work: Work) -> None:
    sql = "INSERT OR REPLACE INTO work VALUES (:task, :session, :base, :head, :summary, :committed)"
    tx.run(sql, task=job.task, session=job.session, **asdict(work))


def approval(tx: Tx, id: int) -> Approval | None:
    return tx.one(Approval, f"{_APPROVALS} WHERE id = :id", id=id)


def numbered(tx: Tx, job: Job, number: int) -> Approval | None:
    sql = f"{_APPROVALS} WHERE session = :session AND run = :run AND number = :number"
    return tx.one(Approval, sql, session=job.session, run=job.run, number=number)


def next_number(tx: Tx, session: int, run: int) -> int:
    sql = "SELECT coalesce(max(number), 0) + 1 FROM approvals WHERE session = :session AND run = :run"
    return int(tx.value(sql, session=session, run=run))


def open_approvals(tx: Tx, session: int | None = None) -> list[Approval]:
    sql = f"{_APPROVALS} {_OPEN} AND session = coalesce(:session, session) ORDER BY id"
    return tx.all(Approval, sql, session=session)


def waits(tx: Tx) -> list[tuple[int, int, int, float]]:
    """The id, job, addressee and deadline of each open approval."""
    return tx.rows(f"SELECT id, session, addressee, deadline FROM approvals {_OPEN}")


def answered_approvals(tx: Tx, most: int) -> list[Approval]:
    return tx.all(Approval, f"{_APPROVALS} WHERE answer != 'open' ORDER BY id DESC LIMIT :most", most=most)


def grant(tx: Tx, session: int, key: str) -> Approval | None:
    sql = f"""{_APPROVALS} WHERE session = :session AND grant_key = :key AND grant_key != '' AND answer = 'allowed'
              ORDER BY id LIMIT 1"""
    return tx.one(Approval, sql, session=session, key=key)


def grant_for_job(tx: Tx, session: int, key: str) -> Approval | None:
    sql = f"{_APPROVALS} WHERE session = :session AND command_key = :key AND command_key != '' AND for_job LIMIT 1"
    return tx.one(Approval, sql, session=session, key=key)


def has_unread_request(tx: Tx, addressee: int) -> bool:
    """Whether `inbox` would return the mail of an open approval."""
    sql = f"""SELECT 1 FROM approvals {_OPEN} AND addressee = :addressee AND EXISTS (SELECT 1 FROM deliveries
              WHERE deliveries.message = approvals.message AND deliveries.session = :addressee AND state = 'queued')"""
    return bool(tx.value(sql, addressee=addressee))


def only_requests_wake(tx: Tx, addressee: int) -> bool:
    """Whether the session has open approvals, and no other unread mail that is worth a wake."""
    asking = f"SELECT message FROM approvals {_OPEN} AND addressee = :addressee"
    if not tx.value(asking, addressee=addressee):
        return False
    sql = f"""SELECT min(message IN ({asking})) FROM deliveries
              WHERE session = :addressee AND state IN ('queued', 'handed') AND wake != {QUIET}"""
    return bool(tx.value(sql, addressee=addressee))


def forget_commands(tx: Tx, session: int, but: str = "") -> None:
    """Its grants of commands can no longer be reused."""
    sql = """UPDATE approvals SET grant_key = '' WHERE session = :session AND grant_key != '' AND grant_key != :but
             AND kind = 'command' AND answer = 'allowed'"""
    tx.run(sql, session=session, but=but)


def last_approval(tx: Tx, job: Job) -> int | None:
    sql = "SELECT max(number) FROM approvals WHERE session = :session AND run = :run"
    number: int | None = tx.value(sql, session=job.session, run=job.run)
    return number


def task_stretches(tx: Tx, since: float, until: float) -> list[Stretch]:
    """Return a stretch for each task that has reached a session with a transcript.

    A job does nothing but its tasks, so its stretch stays open, and holds the words that follow its report.
    """
    sql = """SELECT 't' || tasks.id, native_id, offered_at,
                 iif(job IS NULL, coalesce(ended_at, :for_ever), :for_ever) AS until
             FROM assignments JOIN sessions ON sessions.id = assignments.session
             JOIN tasks ON tasks.id = assignments.task
             WHERE native_id != '' AND offered_at AND offered_at < :until AND until > :since AND (job OR NOT EXISTS (
                 SELECT 1 FROM deliveries
                 WHERE message = offer AND session = sessions.id AND deliveries.state IN ('queued', 'withdrawn')))"""
    return tx.all(Stretch, sql, since=since, until=until or FOR_EVER, for_ever=FOR_EVER)


def job_stretch(tx: Tx, session: int) -> Stretch | None:
    """Return the whole life of a job, labelled with its session's number, or None if it has no transcript yet."""
    sql = """SELECT CAST(sessions.id AS TEXT), native_id, min(created_at), :for_ever
             FROM sessions JOIN assignments ON session = sessions.id JOIN tasks ON tasks.id = task
             WHERE sessions.id = :session AND native_id != '' GROUP BY sessions.id"""
    return tx.one(Stretch, sql, session=session, for_ever=FOR_EVER)
