CREATE TABLE jobs (
    session INTEGER PRIMARY KEY REFERENCES sessions,
    task INTEGER NOT NULL,
    spawner INTEGER NOT NULL,
    supervisor INTEGER NOT NULL,
    depth INTEGER NOT NULL,
    client TEXT NOT NULL,
    model TEXT NOT NULL,
    granted TEXT NOT NULL,
    commands INTEGER NOT NULL,
    fork TEXT NOT NULL,
    folder TEXT NOT NULL,
    worktree TEXT NOT NULL,
    branch TEXT NOT NULL,
    base TEXT NOT NULL,
    state TEXT NOT NULL,
    run INTEGER NOT NULL,
    origin TEXT NOT NULL,
    runner_pid INTEGER NOT NULL,
    runner_started REAL NOT NULL,
    at REAL NOT NULL,
    input_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    cost REAL,
    output TEXT NOT NULL
) STRICT;
CREATE INDEX jobs_live ON jobs (task) WHERE state != 'ended';
CREATE INDEX jobs_task ON jobs (task);

CREATE TABLE approvals (
    id INTEGER PRIMARY KEY,
    session INTEGER NOT NULL,
    task INTEGER NOT NULL,
    run INTEGER NOT NULL,
    number INTEGER NOT NULL,
    kind TEXT NOT NULL,
    tool TEXT NOT NULL,
    addressee INTEGER NOT NULL,
    at REAL NOT NULL,
    deadline REAL NOT NULL,
    grant_key TEXT NOT NULL,
    answer TEXT NOT NULL,
    decider INTEGER,
    reason TEXT NOT NULL,
    reuses INTEGER,
    message INTEGER,
    detail TEXT NOT NULL,
    request TEXT NOT NULL,
    UNIQUE (session, run, number)
) STRICT;
CREATE INDEX approvals_open ON approvals (session) WHERE answer = 'open';
CREATE INDEX approvals_grants ON approvals (session, grant_key) WHERE grant_key != '';
