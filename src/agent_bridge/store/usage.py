"""When sessions worked on tasks, which is what their tokens are divided by."""

from agent_bridge.model.usage import FOR_EVER, Stretch
from agent_bridge.store.database import Tx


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
