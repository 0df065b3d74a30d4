ALTER TABLE jobs ADD COLUMN target TEXT NOT NULL DEFAULT '';
ALTER TABLE jobs ADD COLUMN effort TEXT NOT NULL DEFAULT '';
ALTER TABLE jobs ADD COLUMN profile TEXT NOT NULL DEFAULT '';

ALTER TABLE approvals ADD COLUMN command_key TEXT NOT NULL DEFAULT '';
ALTER TABLE approvals ADD COLUMN for_job INTEGER NOT NULL DEFAULT 0;
CREATE INDEX approvals_for_job ON approvals (session, command_key) WHERE for_job;

-- The two ends of each task's diff. Git has the content.
CREATE TABLE work (
    task INTEGER PRIMARY KEY,
    session INTEGER NOT NULL,
    base TEXT NOT NULL,
    head TEXT NOT NULL,
    summary TEXT NOT NULL,
    committed INTEGER NOT NULL
) STRICT;
