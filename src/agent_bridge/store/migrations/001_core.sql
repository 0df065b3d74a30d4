CREATE TABLE facts (key TEXT PRIMARY KEY, value ANY) STRICT, WITHOUT ROWID;

-- What each request did, so that a replay acts once. `tries` stops one that keeps ending the daemon.
CREATE TABLE requests (
    at INTEGER NOT NULL,
    key TEXT NOT NULL PRIMARY KEY,
    tries INTEGER NOT NULL DEFAULT 0,
    reply BLOB
) STRICT;

-- Where the clients keep their files, when that is not the usual place.
CREATE TABLE client_folders (client TEXT, folder TEXT, PRIMARY KEY (client, folder)) STRICT, WITHOUT ROWID;

CREATE TABLE sessions (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    kind TEXT NOT NULL,
    client TEXT NOT NULL DEFAULT '',
    native_id TEXT NOT NULL DEFAULT '',
    pid INTEGER NOT NULL DEFAULT 0,
    started REAL NOT NULL DEFAULT 0,
    folder TEXT NOT NULL DEFAULT '',
    project TEXT NOT NULL DEFAULT '',
    branch TEXT NOT NULL DEFAULT '',
    title TEXT NOT NULL DEFAULT '',
    transcript TEXT NOT NULL DEFAULT '',
    status TEXT NOT NULL DEFAULT '',
    state TEXT NOT NULL DEFAULT 'offline',
    since REAL NOT NULL DEFAULT 0,
    line INTEGER REFERENCES sessions,
    active_at REAL NOT NULL DEFAULT 0,
    active_awake REAL NOT NULL DEFAULT 0,
    turn INTEGER NOT NULL DEFAULT 0,
    streak INTEGER NOT NULL DEFAULT 0,
    paused TEXT NOT NULL DEFAULT '',
    told REAL NOT NULL DEFAULT 0,
    access TEXT NOT NULL DEFAULT '',
    job INTEGER,
    problem TEXT NOT NULL DEFAULT '',
    instruction TEXT NOT NULL DEFAULT ''
) STRICT;
CREATE INDEX sessions_native ON sessions (native_id) WHERE native_id != '';
CREATE INDEX sessions_live ON sessions (pid) WHERE state != 'offline';
CREATE INDEX sessions_recent ON sessions (active_at);
CREATE INDEX sessions_line ON sessions (line) WHERE line IS NOT NULL;
CREATE INDEX sessions_lines ON sessions (kind) WHERE kind = 'line';

-- Every name that a session has had, so that an old one still resolves.
CREATE TABLE names (name TEXT COLLATE NOCASE PRIMARY KEY, session INTEGER NOT NULL REFERENCES sessions)
STRICT, WITHOUT ROWID;

INSERT INTO sessions (id, name, kind) VALUES (1, 'human', 'human'), (2, 'bridge', 'bridge');
INSERT INTO names VALUES ('human', 1);

CREATE TABLE groups (name TEXT COLLATE NOCASE PRIMARY KEY, creator INTEGER NOT NULL) STRICT, WITHOUT ROWID;
CREATE TABLE members (
    name TEXT COLLATE NOCASE REFERENCES groups ON DELETE CASCADE,
    session INTEGER REFERENCES sessions,
    PRIMARY KEY (name, session)
) STRICT, WITHOUT ROWID;

-- Messages, tasks and documents are never deleted, so their ids only grow.
CREATE TABLE messages (
    id INTEGER PRIMARY KEY,
    sender INTEGER NOT NULL,
    address TEXT NOT NULL COLLATE NOCASE,
    kind TEXT NOT NULL,
    priority TEXT NOT NULL,
    ask INTEGER NOT NULL,
    topic TEXT NOT NULL COLLATE NOCASE,
    reply_to INTEGER,
    thread INTEGER,
    hops INTEGER NOT NULL,
    task INTEGER,
    at REAL NOT NULL,
    withdrawn INTEGER NOT NULL DEFAULT 0,
    length INTEGER NOT NULL,
    data TEXT NOT NULL,
    text TEXT NOT NULL
) STRICT;
CREATE INDEX messages_sender ON messages (sender);
CREATE INDEX messages_thread ON messages (thread) WHERE thread IS NOT NULL;
CREATE INDEX messages_topic ON messages (topic) WHERE topic != '';
CREATE INDEX messages_task ON messages (task) WHERE task IS NOT NULL;
CREATE INDEX messages_group ON messages (address) WHERE address GLOB '#*';

-- The whole of a text that is longer than its preview.
CREATE TABLE bodies (message INTEGER PRIMARY KEY, text TEXT NOT NULL) STRICT;

CREATE TABLE deliveries (
    message INTEGER NOT NULL,
    session INTEGER NOT NULL,
    state TEXT NOT NULL DEFAULT 'queued',
    wake INTEGER NOT NULL,      -- 0 needs no turn, 1 is due a wake, 2 has had a notice
    urgent INTEGER NOT NULL,
    asked INTEGER NOT NULL,     -- a question that is still open
    line INTEGER,               -- the line that it came through
    carrier TEXT,               -- while handed: a connection's id, or `push`
    ticket INTEGER,             -- while handed: the request's number, or the push's token
    attempts INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (message, session)
) STRICT, WITHOUT ROWID;
CREATE INDEX deliveries_session ON deliveries (session, state, message, wake);
CREATE INDEX deliveries_urgent ON deliveries (session) WHERE urgent AND state IN ('queued', 'handed');
CREATE INDEX deliveries_asked ON deliveries (session) WHERE asked;
CREATE INDEX deliveries_handed ON deliveries (carrier) WHERE state = 'handed';

CREATE TABLE wakes (session INTEGER NOT NULL, awake REAL NOT NULL) STRICT;
CREATE INDEX wakes_session ON wakes (session, awake);

CREATE TABLE costs (
    hour INTEGER,
    session INTEGER,
    wakes INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    PRIMARY KEY (hour, session)
) STRICT, WITHOUT ROWID;

CREATE TABLE tasks (
    id INTEGER PRIMARY KEY,
    delegator INTEGER NOT NULL,
    address TEXT NOT NULL,
    status TEXT NOT NULL,
    batch TEXT NOT NULL,
    topic TEXT NOT NULL,
    deadline REAL,
    created_at REAL NOT NULL,
    ended_at REAL,
    notice INTEGER,
    title TEXT NOT NULL,
    deliverable TEXT NOT NULL
) STRICT;
CREATE INDEX tasks_delegator ON tasks (delegator);
CREATE INDEX tasks_status ON tasks (status);
CREATE INDEX tasks_open ON tasks (delegator) WHERE ended_at IS NULL;
CREATE INDEX tasks_batch ON tasks (batch, notice) WHERE batch != '';
CREATE INDEX tasks_deadline ON tasks (deadline) WHERE ended_at IS NULL AND deadline IS NOT NULL;
CREATE INDEX tasks_untold ON tasks (id) WHERE ended_at IS NOT NULL AND notice IS NULL;

CREATE TABLE prompts (task INTEGER PRIMARY KEY, text TEXT NOT NULL) STRICT;

CREATE TABLE assignments (
    task INTEGER NOT NULL,
    session INTEGER NOT NULL,
    status TEXT NOT NULL,
    open INTEGER NOT NULL DEFAULT 1,
    progress INTEGER,
    offer INTEGER,
    offered_at REAL NOT NULL DEFAULT 0,
    heard REAL NOT NULL DEFAULT 0,
    inferable INTEGER NOT NULL DEFAULT 1,
    inferred INTEGER NOT NULL DEFAULT 0,
    problem TEXT NOT NULL DEFAULT '',
    base TEXT NOT NULL DEFAULT '',
    evidence TEXT NOT NULL DEFAULT '',
    result TEXT NOT NULL DEFAULT '',
    UNIQUE (task, session)
) STRICT;
CREATE INDEX assignments_session ON assignments (session, open, task);
CREATE INDEX assignments_quiet ON assignments (heard)
WHERE open AND problem = '' AND status NOT IN ('pending', 'blocked');
CREATE INDEX assignments_stuck ON assignments (task) WHERE open AND (problem != '' OR status = 'blocked');

CREATE TABLE task_steps (
    task INTEGER NOT NULL,
    number INTEGER NOT NULL,
    at REAL NOT NULL,
    session INTEGER NOT NULL,
    status TEXT NOT NULL,
    progress INTEGER,
    note TEXT NOT NULL,
    PRIMARY KEY (task, number)
) STRICT, WITHOUT ROWID;

CREATE TABLE task_order (task INTEGER, prior INTEGER, PRIMARY KEY (task, prior)) STRICT, WITHOUT ROWID;
CREATE INDEX task_order_prior ON task_order (prior);

CREATE TABLE documents (
    id INTEGER PRIMARY KEY,
    kind TEXT NOT NULL,
    title TEXT NOT NULL COLLATE NOCASE,
    project TEXT NOT NULL,
    author INTEGER NOT NULL,
    address TEXT NOT NULL,
    topic TEXT NOT NULL,
    version INTEGER NOT NULL,
    at REAL NOT NULL
) STRICT;
CREATE INDEX documents_title ON documents (title);
CREATE INDEX documents_author ON documents (author, kind, at);
CREATE INDEX documents_recent ON documents (at);

CREATE TABLE versions (
    id INTEGER PRIMARY KEY,
    document INTEGER NOT NULL,
    number INTEGER NOT NULL,
    author INTEGER NOT NULL,
    at REAL NOT NULL,
    context TEXT NOT NULL,
    body TEXT NOT NULL,
    UNIQUE (document, number)
) STRICT;

CREATE TABLE acknowledgements (
    document INTEGER,
    session INTEGER,
    version INTEGER NOT NULL,
    at REAL NOT NULL,
    note TEXT NOT NULL,
    PRIMARY KEY (document, session)
) STRICT, WITHOUT ROWID;

CREATE TABLE edits (project TEXT, path TEXT, session INTEGER, PRIMARY KEY (project, path, session))
STRICT, WITHOUT ROWID;
