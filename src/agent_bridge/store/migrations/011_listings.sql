-- For `who` and `needs`, which then read no session that they do not show.
CREATE INDEX sessions_by_project ON sessions (project) WHERE state != 'offline';
CREATE INDEX sessions_ended ON sessions (active_at, kind, gone) WHERE state = 'offline';
CREATE INDEX sessions_unsettled ON sessions (id)
WHERE state != 'offline' AND kind != 'remote' AND (state != 'idle' OR paused != '');
CREATE INDEX sessions_described ON sessions (
    lower(name || ' ' || client || ' ' || native_id || ' ' || folder || ' ' || branch || ' ' || title
          || ' ' || doing || ' ' || status)
);

-- For the digest, which counts a project's ended tasks from an index alone. `projects` holds those of the delegator
-- and the assignees when the task ended, each between two newlines.
ALTER TABLE tasks ADD COLUMN projects TEXT NOT NULL DEFAULT '';
CREATE TRIGGER task_ended AFTER UPDATE OF ended_at ON tasks WHEN new.ended_at IS NOT NULL
BEGIN
    UPDATE tasks SET projects = (
        SELECT char(10) || group_concat(project, char(10)) || char(10) FROM (
            SELECT project FROM sessions WHERE id = new.delegator
            UNION SELECT project FROM assignments CROSS JOIN sessions ON sessions.id = session WHERE task = new.id
        )
    ) WHERE id = new.id;
END;
UPDATE tasks SET ended_at = ended_at WHERE ended_at IS NOT NULL;
CREATE INDEX tasks_outcomes ON tasks (status, ended_at, projects) WHERE ended_at IS NOT NULL;
CREATE INDEX landings_by_end ON landings (ended_at, state, project, task);

-- For `forget`, which looks for the copies of what it erases.
CREATE INDEX assignments_offer ON assignments (offer) WHERE offer IS NOT NULL;
CREATE INDEX approvals_message ON approvals (message) WHERE message IS NOT NULL;
CREATE INDEX messages_of_documents ON messages (id) WHERE kind = 'document';
