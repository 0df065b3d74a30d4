CREATE TABLE landings (
    id INTEGER PRIMARY KEY,
    project TEXT NOT NULL,
    folder TEXT NOT NULL,
    branch TEXT NOT NULL,
    target TEXT NOT NULL,
    asker INTEGER NOT NULL,
    batch TEXT NOT NULL,
    state TEXT NOT NULL,
    at REAL NOT NULL,
    task INTEGER,
    author INTEGER,
    head TEXT NOT NULL,
    approval INTEGER,
    origin TEXT NOT NULL,
    caller_pid INTEGER NOT NULL,
    caller_started REAL NOT NULL,
    search_path TEXT NOT NULL,
    holds_result INTEGER NOT NULL,
    fault TEXT NOT NULL,
    files TEXT NOT NULL,
    note TEXT NOT NULL,
    output TEXT NOT NULL,
    tries INTEGER NOT NULL,
    against TEXT NOT NULL,
    mend_task INTEGER,
    merged TEXT NOT NULL,
    checked TEXT NOT NULL,
    notice INTEGER,
    ended_at REAL
) STRICT;
CREATE INDEX landings_open ON landings (project) WHERE ended_at IS NULL;
CREATE INDEX landings_ended ON landings (project, ended_at);
CREATE INDEX landings_branch ON landings (project, branch);
CREATE INDEX landings_task ON landings (task) WHERE task IS NOT NULL;
CREATE INDEX landings_untold ON landings (asker) WHERE notice IS NULL;

-- What the last comparison of a project's checkouts found, as a JSON list.
CREATE TABLE conflicts (project TEXT PRIMARY KEY, found TEXT NOT NULL) STRICT;

-- Each session is warned once that a branch's version of a file conflicts.
CREATE TABLE conflict_warnings (
    project TEXT, branch TEXT, path TEXT, session INTEGER, PRIMARY KEY (project, branch, path, session)
) STRICT, WITHOUT ROWID;
