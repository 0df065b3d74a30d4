-- The human's latest prompt that names some work, and when it came.
ALTER TABLE sessions ADD COLUMN doing TEXT NOT NULL DEFAULT '';
ALTER TABLE sessions ADD COLUMN prompted_at REAL NOT NULL DEFAULT 0;
-- The question that a turn ended with, until the human answers it.
ALTER TABLE sessions ADD COLUMN question TEXT NOT NULL DEFAULT '';
ALTER TABLE sessions ADD COLUMN asked_at REAL NOT NULL DEFAULT 0;
-- It has ended, and its client cannot open it again.
ALTER TABLE sessions ADD COLUMN gone INTEGER NOT NULL DEFAULT 0;
-- The session that took its place in its window, until it is resumed.
ALTER TABLE sessions ADD COLUMN successor INTEGER REFERENCES sessions;
CREATE INDEX sessions_successor ON sessions (successor) WHERE successor IS NOT NULL;

-- While its client has run out: what the client said, when, and when the limit resets (0 if unknown).
ALTER TABLE sessions ADD COLUMN limit_text TEXT NOT NULL DEFAULT '';
ALTER TABLE sessions ADD COLUMN limited_at REAL NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN resets_at REAL NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN told_of_limit REAL NOT NULL DEFAULT 0;
CREATE INDEX sessions_limited ON sessions (limited_at) WHERE limit_text != '';
-- How much of its allowance is used, as JSON, where the client says.
ALTER TABLE sessions ADD COLUMN allowance TEXT NOT NULL DEFAULT '';
-- The task by which its work was handed off, until the human gives it new work.
ALTER TABLE sessions ADD COLUMN handoff INTEGER;

-- For the digest.
CREATE INDEX tasks_ended ON tasks (ended_at, status, delegator) WHERE ended_at IS NOT NULL;
CREATE INDEX assignments_committed ON assignments (offered_at) WHERE evidence GLOB '*"commits":[[]"*';
CREATE INDEX sessions_asking ON sessions (asked_at) WHERE question != '';
