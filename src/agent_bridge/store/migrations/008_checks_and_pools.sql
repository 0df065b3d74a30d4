ALTER TABLE tasks ADD COLUMN check_command TEXT NOT NULL DEFAULT '';
ALTER TABLE tasks ADD COLUMN pool TEXT NOT NULL DEFAULT '' COLLATE NOCASE;
ALTER TABLE tasks ADD COLUMN waits_for TEXT NOT NULL DEFAULT '';
CREATE INDEX tasks_pooled ON tasks (waits_for) WHERE pool != '' AND ended_at IS NULL;

ALTER TABLE assignments ADD COLUMN folder TEXT NOT NULL DEFAULT '';

CREATE TABLE checks (
    id INTEGER PRIMARY KEY,
    task INTEGER NOT NULL,
    session INTEGER NOT NULL,
    at REAL NOT NULL,
    state TEXT NOT NULL,
    run TEXT NOT NULL
) STRICT;
CREATE INDEX checks_task ON checks (task);
CREATE INDEX checks_running ON checks (id) WHERE state = 'running';
