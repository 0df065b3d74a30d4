-- A store that release 0.1.0 wrote, with open tasks, jobs and a link. It is never to be edited.

PRAGMA page_size=2048;

PRAGMA foreign_keys=OFF;

BEGIN TRANSACTION;

DROP TABLE IF EXISTS acknowledgements;
CREATE TABLE acknowledgements (
    document INTEGER,
    session INTEGER,
    version INTEGER NOT NULL,
    at REAL NOT NULL,
    note TEXT NOT NULL,
    PRIMARY KEY (document, session)
) STRICT, WITHOUT ROWID;

DROP TABLE IF EXISTS approvals;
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
INSERT INTO approvals VALUES(1,10,7,1,1,'command','command',6,1798897462.5892706,1600.0,'','open',NULL,'',NULL,11,'{"command":"make test"}','{"command":"make test"}');
CREATE INDEX approvals_grants ON approvals (session, grant_key) WHERE grant_key != '';
CREATE INDEX approvals_open ON approvals (session) WHERE answer = 'open';

DROP TABLE IF EXISTS assignments;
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
INSERT INTO assignments VALUES(1,5,'working',1,50,1,1798897462.1622279,2263.959542473,1,0,'','','','');
INSERT INTO assignments VALUES(2,3,'offered',1,NULL,2,1798897462.1742995,2263.959542473,1,0,'','bb4b8117615644e41674c5690435939cd67cf26e','','');
INSERT INTO assignments VALUES(3,8,'blocked',1,NULL,4,1798897462.5873725,1000.0,0,0,'','','','Which database?');
INSERT INTO assignments VALUES(4,8,'pending',1,NULL,NULL,0.0,0.0,1,0,'','','','');
INSERT INTO assignments VALUES(5,7,'offered',1,NULL,6,1798897462.587872,1000.0,1,0,'gone went offline','','','');
INSERT INTO assignments VALUES(6,9,'done',0,100,8,1798897462.5883715,1000.0,1,0,'','','','Two faults');
INSERT INTO assignments VALUES(7,10,'working',1,NULL,10,1798897462.588971,1000.0,1,0,'','','','');
CREATE INDEX assignments_quiet ON assignments (heard)
WHERE open AND problem = '' AND status NOT IN ('pending', 'blocked');
CREATE INDEX assignments_session ON assignments (session, open, task);
CREATE INDEX assignments_stuck ON assignments (task) WHERE open AND (problem != '' OR status = 'blocked');

DROP TABLE IF EXISTS bodies;
CREATE TABLE bodies (message INTEGER PRIMARY KEY, text TEXT NOT NULL) STRICT;

DROP TABLE IF EXISTS client_folders;
CREATE TABLE client_folders (client TEXT, folder TEXT, PRIMARY KEY (client, folder)) STRICT, WITHOUT ROWID;

DROP TABLE IF EXISTS costs;
CREATE TABLE costs (
    hour INTEGER,
    session INTEGER,
    wakes INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    PRIMARY KEY (hour, session)
) STRICT, WITHOUT ROWID;
INSERT INTO costs VALUES(499693,6,0,1201);
INSERT INTO costs VALUES(499693,7,1,281);

DROP TABLE IF EXISTS crossings;
CREATE TABLE crossings (
    kind TEXT,
    id INTEGER,
    uid TEXT NOT NULL,
    machine TEXT NOT NULL,      -- its owner; empty when that is us
    assignee TEXT NOT NULL,
    PRIMARY KEY (kind, id)
) STRICT, WITHOUT ROWID;
INSERT INTO crossings VALUES('m',1,'m1@a/2ab3fb0d0d15d1f9','','');
INSERT INTO crossings VALUES('m',2,'m2@b/69d5a9a21ac1f029','b','');
INSERT INTO crossings VALUES('m',3,'m3@a/4ef3df78762fe3a2','','');
INSERT INTO crossings VALUES('t',1,'t1@a/d7fb5c7b60c1aac0','','');
INSERT INTO crossings VALUES('t',2,'t2@b/bca25a35dac88b30','b','ana');
CREATE INDEX crossings_uid ON crossings (uid);

DROP TABLE IF EXISTS deliveries;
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
INSERT INTO deliveries VALUES(1,5,'answered',1,0,0,NULL,NULL,NULL,0);
INSERT INTO deliveries VALUES(2,3,'delivered',1,0,0,NULL,'d0fa4b9aa94807ca2a',4,0);
INSERT INTO deliveries VALUES(3,5,'queued',1,0,0,NULL,NULL,NULL,0);
INSERT INTO deliveries VALUES(4,8,'answered',1,0,0,NULL,NULL,NULL,0);
INSERT INTO deliveries VALUES(5,6,'handed',1,0,0,NULL,'push',339837082,0);
INSERT INTO deliveries VALUES(6,7,'delivered',1,0,0,NULL,'push',185586634,0);
INSERT INTO deliveries VALUES(7,6,'handed',1,0,0,NULL,'push',377267501,0);
INSERT INTO deliveries VALUES(8,9,'delivered',1,0,0,NULL,'push',133960807,0);
INSERT INTO deliveries VALUES(9,6,'handed',1,0,0,NULL,'push',643126825,0);
INSERT INTO deliveries VALUES(10,10,'delivered',1,0,0,NULL,'push',711602579,0);
INSERT INTO deliveries VALUES(11,6,'handed',1,0,0,NULL,'push',554510235,0);
INSERT INTO deliveries VALUES(12,1,'queued',1,0,1,NULL,NULL,NULL,0);
INSERT INTO deliveries VALUES(13,8,'queued',1,0,0,NULL,NULL,NULL,0);
INSERT INTO deliveries VALUES(14,8,'queued',1,0,0,NULL,NULL,NULL,0);
CREATE INDEX deliveries_asked ON deliveries (session) WHERE asked;
CREATE INDEX deliveries_handed ON deliveries (carrier) WHERE state = 'handed';
CREATE INDEX deliveries_session ON deliveries (session, state, message, wake);
CREATE INDEX deliveries_urgent ON deliveries (session) WHERE urgent AND state IN ('queued', 'handed');
CREATE TRIGGER receipt_due AFTER UPDATE OF state ON deliveries
WHEN new.state IN ('delivered', 'answered') AND new.state != old.state
    AND (SELECT machine FROM crossings WHERE kind = 'm' AND id = new.message) != ''
BEGIN
    INSERT INTO receipts_due VALUES (new.message, new.session) ON CONFLICT DO NOTHING;
END;

DROP TABLE IF EXISTS documents;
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
INSERT INTO documents VALUES(1,'doc','Plan','/home/pat/shop',6,'worker','',2,1798897462.58977);
CREATE INDEX documents_author ON documents (author, kind, at);
CREATE INDEX documents_recent ON documents (at);
CREATE INDEX documents_title ON documents (title);

DROP TABLE IF EXISTS edits;
CREATE TABLE edits (project TEXT, path TEXT, session INTEGER, PRIMARY KEY (project, path, session))
STRICT, WITHOUT ROWID;

DROP TABLE IF EXISTS facts;
CREATE TABLE facts (key TEXT PRIMARY KEY, value ANY) STRICT, WITHOUT ROWID;
INSERT INTO facts VALUES('awake',1000.0);
INSERT INTO facts VALUES('clock offset',0.0);
INSERT INTO facts VALUES('epoch','9c5488eb6fbd11f7');
INSERT INTO facts VALUES('history for b/2737d37d85285997',1);
INSERT INTO facts VALUES('machine','a');

DROP TABLE IF EXISTS "groups";
CREATE TABLE groups (name TEXT COLLATE NOCASE PRIMARY KEY, creator INTEGER NOT NULL) STRICT, WITHOUT ROWID;
INSERT INTO "groups" VALUES('crew',6);

DROP TABLE IF EXISTS jobs;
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
INSERT INTO jobs VALUES(9,6,6,6,1,'codex','','edit',0,'','/home/pat/shop','','','','ended',1,'b0bdda3c95dec8aee5',4194000,1.0,1798897462.5883715,0,0,NULL,'');
INSERT INTO jobs VALUES(10,7,6,6,1,'codex','','edit',0,'','/home/pat/shop','','','','running',1,'55a3334c849ac288fd',4194000,1.0,1798897462.588971,0,0,NULL,'');
CREATE INDEX jobs_live ON jobs (task) WHERE state != 'ended';
CREATE INDEX jobs_task ON jobs (task);

DROP TABLE IF EXISTS machines;
CREATE TABLE machines (name TEXT PRIMARY KEY, sent INTEGER NOT NULL DEFAULT 0) STRICT, WITHOUT ROWID;
INSERT INTO machines VALUES('b',3);

DROP TABLE IF EXISTS members;
CREATE TABLE members (
    name TEXT COLLATE NOCASE REFERENCES groups ON DELETE CASCADE,
    session INTEGER REFERENCES sessions,
    PRIMARY KEY (name, session)
) STRICT, WITHOUT ROWID;
INSERT INTO members VALUES('crew',6);
INSERT INTO members VALUES('crew',8);

DROP TABLE IF EXISTS messages;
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
INSERT INTO messages VALUES(1,3,'bo@b','task','normal',0,'',NULL,NULL,0,1,1798897462.1622279,0,15,'','Port the parser');
INSERT INTO messages VALUES(2,5,'ana','task','normal',0,'',NULL,NULL,0,2,1798897462.1742995,0,15,'','Review the port');
INSERT INTO messages VALUES(3,3,'bo@b','mail','normal',0,'',NULL,NULL,0,NULL,1798897462.3863845,0,12,'','Still there?');
INSERT INTO messages VALUES(4,6,'worker','task','normal',0,'',NULL,NULL,0,3,1798897462.5873725,0,64,'','Write the schema

Deliverable: A migration

Deadline: in 1157 d.');
INSERT INTO messages VALUES(5,8,'lead','result','normal',0,'',NULL,NULL,0,3,1798897462.5875723,0,30,'','t3 is blocked. Which database?');
INSERT INTO messages VALUES(6,6,'gone','task','normal',0,'',NULL,NULL,0,5,1798897462.587872,0,20,'','Update the changelog');
INSERT INTO messages VALUES(7,2,'lead','notice','normal',0,'',NULL,NULL,0,5,1798897462.5881717,0,67,'','t5 is not finished: gone went offline. Wait, amend it or cancel it.');
INSERT INTO messages VALUES(8,6,'codex-job','task','normal',0,'',NULL,NULL,0,6,1798897462.5883715,0,15,'','Audit the login');
INSERT INTO messages VALUES(9,9,'lead','result','normal',0,'',NULL,NULL,0,6,1798897462.5886712,0,44,'','t6 (Audit the login) ended: done.
Two faults');
INSERT INTO messages VALUES(10,6,'codex-job-2','task','normal',0,'',NULL,NULL,0,7,1798897462.588971,0,14,'','Mend the login');
INSERT INTO messages VALUES(11,2,'lead','mail','normal',0,'',NULL,NULL,0,7,1798897462.5892706,0,265,'','a1: codex-job-2 asks to run a command (command) in /home/pat/shop.
Answer with decide(approval="a1", decision=allow, deny or escalate). With no answer in 10 min it is denied.
> {"command":"make test"}
The whole request:
> {"command":"make test"}');
INSERT INTO messages VALUES(12,8,'pat','mail','normal',1,'',NULL,NULL,0,NULL,1798897462.5895703,0,25,'','May I drop the old table?');
INSERT INTO messages VALUES(13,6,'worker','document','normal',0,'',NULL,NULL,0,NULL,1798897462.5896702,0,62,'','I saved d1 for you: Plan
The shop
Open it with read(ref="d1").');
INSERT INTO messages VALUES(14,6,'worker','document','normal',0,'',NULL,NULL,0,NULL,1798897462.58977,0,62,'','I saved d1 for you: Plan
The shop
Open it with read(ref="d1").');
CREATE INDEX messages_group ON messages (address) WHERE address GLOB '#*';
CREATE INDEX messages_sender ON messages (sender);
CREATE INDEX messages_task ON messages (task) WHERE task IS NOT NULL;
CREATE INDEX messages_thread ON messages (thread) WHERE thread IS NOT NULL;
CREATE INDEX messages_topic ON messages (topic) WHERE topic != '';

DROP TABLE IF EXISTS names;
CREATE TABLE names (name TEXT COLLATE NOCASE PRIMARY KEY, session INTEGER NOT NULL REFERENCES sessions)
STRICT, WITHOUT ROWID;
INSERT INTO names VALUES('ana',3);
INSERT INTO names VALUES('bo@b',5);
INSERT INTO names VALUES('codex-job',9);
INSERT INTO names VALUES('codex-job-2',10);
INSERT INTO names VALUES('gone',7);
INSERT INTO names VALUES('human',1);
INSERT INTO names VALUES('human@b',4);
INSERT INTO names VALUES('lead',6);
INSERT INTO names VALUES('pat',1);
INSERT INTO names VALUES('scripted',7);
INSERT INTO names VALUES('scripted-agent-bridge',6);
INSERT INTO names VALUES('tester',1);
INSERT INTO names VALUES('tester@b',4);
INSERT INTO names VALUES('worker',8);

DROP TABLE IF EXISTS outbox;
CREATE TABLE outbox (
    machine TEXT NOT NULL,
    number INTEGER NOT NULL,
    more INTEGER NOT NULL,
    piece BLOB NOT NULL,
    UNIQUE (machine, number)
) STRICT;
INSERT INTO outbox VALUES('b',3,0,X'DE0011A474797065A64C6574746572A3756964B56D3340612F34656633646637383736326665336132A673656E6465729B03A3616E61A6736372697074A6736372697074A76F66666C696E65CB41DACE3FCD5BB71DB72F686F6D652F7061742F776F726B2F7468652D73686F70A46D61696EA0A0A0A2746F91A2626FA761646472657373A0A8646F63756D656E74C0A87072696F72697479A66E6F726D616CA361736BC2A5746F706963A0A87265706C795F746FC0A47461736BC0A4686F707300A26174CB41DACE3FCD98BA86A46461746180A474657874AC5374696C6C2074686572653FA6616D656E6473C2AD666F725F64656C656761746F72C2');

DROP TABLE IF EXISTS pieces;
CREATE TABLE pieces (machine TEXT NOT NULL, epoch TEXT NOT NULL, piece BLOB NOT NULL) STRICT;

DROP TABLE IF EXISTS prompts;
CREATE TABLE prompts (task INTEGER PRIMARY KEY, text TEXT NOT NULL) STRICT;
INSERT INTO prompts VALUES(1,'Port the parser');
INSERT INTO prompts VALUES(2,'Review the port');
INSERT INTO prompts VALUES(3,'Write the schema');
INSERT INTO prompts VALUES(4,'Write the models');
INSERT INTO prompts VALUES(5,'Update the changelog');
INSERT INTO prompts VALUES(6,'Audit the login');
INSERT INTO prompts VALUES(7,'Mend the login');

DROP TABLE IF EXISTS receipts_due;
CREATE TABLE receipts_due (message INTEGER, session INTEGER, PRIMARY KEY (message, session)) STRICT, WITHOUT ROWID;

DROP TABLE IF EXISTS received;
CREATE TABLE received (machine TEXT, epoch TEXT, number INTEGER NOT NULL, PRIMARY KEY (machine, epoch))
STRICT, WITHOUT ROWID;
INSERT INTO received VALUES('b','2737d37d85285997',3);

DROP TABLE IF EXISTS requests;
CREATE TABLE requests (
    at INTEGER NOT NULL,
    key TEXT NOT NULL PRIMARY KEY,
    tries INTEGER NOT NULL DEFAULT 0,
    reply BLOB
) STRICT;

DROP TABLE IF EXISTS sessions;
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
INSERT INTO sessions VALUES(1,'pat','human','','',0,0.0,'','','','','','','offline',0.0,NULL,1798897461.679069,2263.464315646,0,0,'',0.0,'',NULL,'','');
INSERT INTO sessions VALUES(2,'bridge','bridge','','',0,0.0,'','','','','','','offline',0.0,NULL,0.0,0.0,0,0,'',0.0,'',NULL,'','');
INSERT INTO sessions VALUES(3,'ana','script','script','',0,0.0,'/home/pat/shop','/home/pat/shop','main','','','','offline',1798897461.4330513,NULL,1798897461.4330513,2263.218295429,0,0,'',0.0,'',NULL,'','');
INSERT INTO sessions VALUES(4,'tester@b','remote','remote-human','b/2737d37d85285997/1',0,0.0,'','@b','','','','','offline',0.0,NULL,0.0,0.0,0,0,'',0.0,'',NULL,'','');
INSERT INTO sessions VALUES(5,'bo@b','remote','script','b/2737d37d85285997/3',0,0.0,'/home/pat/shop','/home/pat/shop@b','main','','','','offline',1798897462.333992,NULL,1798897462.333992,0.0,0,0,'',0.0,'',NULL,'','');
INSERT INTO sessions VALUES(6,'lead','agent','scripted','id-lead',4194000,1.0,'/home/pat/shop','/home/pat/shop','','Ship the release','','','busy',1798897462.586873,NULL,1798897462.5865734,1000.0,2,0,'',0.0,'edit',NULL,'','Ship the release');
INSERT INTO sessions VALUES(7,'gone','agent','scripted','id-gone',4194000,1.0,'','','','','','','offline',1798897462.5881717,NULL,1798897462.5881717,1000.0,1,1,'',0.0,'',NULL,'','');
INSERT INTO sessions VALUES(8,'worker','script','script','',0,0.0,'','','','','','','offline',1798897462.5872726,NULL,1798897462.5872726,1000.0,0,0,'',0.0,'',NULL,'','');
INSERT INTO sessions VALUES(9,'codex-job','agent','codex','',4194000,1.0,'/home/pat/shop','/home/pat/shop','','Audit the login','','','offline',1798897462.588871,NULL,-1.0,0.0,1,0,'',0.0,'edit',6,'','');
INSERT INTO sessions VALUES(10,'codex-job-2','agent','codex','',4194000,1.0,'/home/pat/shop','/home/pat/shop','','Mend the login','','','busy',1798897462.5890708,NULL,1798897462.588971,0.0,1,0,'',0.0,'edit',7,'','');
CREATE INDEX sessions_line ON sessions (line) WHERE line IS NOT NULL;
CREATE INDEX sessions_lines ON sessions (kind) WHERE kind = 'line';
CREATE INDEX sessions_live ON sessions (pid) WHERE state != 'offline';
CREATE INDEX sessions_native ON sessions (native_id) WHERE native_id != '';
CREATE INDEX sessions_recent ON sessions (active_at);

DROP TABLE IF EXISTS task_order;
CREATE TABLE task_order (task INTEGER, prior INTEGER, PRIMARY KEY (task, prior)) STRICT, WITHOUT ROWID;
INSERT INTO task_order VALUES(4,3);
CREATE INDEX task_order_prior ON task_order (prior);

DROP TABLE IF EXISTS task_steps;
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
INSERT INTO task_steps VALUES(1,1,1798897462.1622279,3,'offered',NULL,'to bo@b');
INSERT INTO task_steps VALUES(1,2,1798897462.1742995,5,'working',50,'Half way');
INSERT INTO task_steps VALUES(2,1,1798897462.1742995,5,'offered',NULL,'to ana');
INSERT INTO task_steps VALUES(3,1,1798897462.5873725,6,'offered',NULL,'to worker');
INSERT INTO task_steps VALUES(3,2,1798897462.5875723,8,'blocked',NULL,'Which database?');
INSERT INTO task_steps VALUES(4,1,1798897462.5877721,6,'pending',NULL,'');
INSERT INTO task_steps VALUES(5,1,1798897462.587872,6,'offered',NULL,'to gone');
INSERT INTO task_steps VALUES(5,2,1798897462.5881717,2,'stalled',NULL,'gone went offline');
INSERT INTO task_steps VALUES(6,1,1798897462.5883715,6,'offered',NULL,'to codex-job');
INSERT INTO task_steps VALUES(6,2,1798897462.5884714,9,'working',NULL,'');
INSERT INTO task_steps VALUES(6,3,1798897462.5886712,9,'done',NULL,'Two faults');
INSERT INTO task_steps VALUES(7,1,1798897462.588971,6,'offered',NULL,'to codex-job-2');
INSERT INTO task_steps VALUES(7,2,1798897462.5890708,10,'working',NULL,'');

DROP TABLE IF EXISTS tasks;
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
INSERT INTO tasks VALUES(1,3,'bo@b','working','','',NULL,1798897462.1622279,NULL,NULL,'Port the parser','');
INSERT INTO tasks VALUES(2,5,'ana','offered','','',NULL,1798897462.1742995,NULL,NULL,'Review the port','');
INSERT INTO tasks VALUES(3,6,'worker','blocked','6:2','',100001000.0,1798897462.5873725,NULL,NULL,'Write the schema','A migration');
INSERT INTO tasks VALUES(4,6,'worker','pending','6:2','',NULL,1798897462.5877721,NULL,NULL,'Write the models','');
INSERT INTO tasks VALUES(5,6,'gone','offered','6:2','',NULL,1798897462.587872,NULL,NULL,'Update the changelog','');
INSERT INTO tasks VALUES(6,6,'codex-job','done','6:2','',NULL,1798897462.5883715,1798897462.5886712,9,'Audit the login','');
INSERT INTO tasks VALUES(7,6,'codex-job-2','working','6:2','',NULL,1798897462.588971,NULL,NULL,'Mend the login','');
CREATE INDEX tasks_batch ON tasks (batch, notice) WHERE batch != '';
CREATE INDEX tasks_deadline ON tasks (deadline) WHERE ended_at IS NULL AND deadline IS NOT NULL;
CREATE INDEX tasks_delegator ON tasks (delegator);
CREATE INDEX tasks_open ON tasks (delegator) WHERE ended_at IS NULL;
CREATE INDEX tasks_status ON tasks (status);
CREATE INDEX tasks_untold ON tasks (id) WHERE ended_at IS NOT NULL AND notice IS NULL;

DROP TABLE IF EXISTS versions;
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
INSERT INTO versions VALUES(1,1,1,6,1798897462.5896702,'The shop','First draft');
INSERT INTO versions VALUES(2,1,2,6,1798897462.58977,'The shop','Second draft');

DROP TABLE IF EXISTS wakes;
CREATE TABLE wakes (session INTEGER NOT NULL, awake REAL NOT NULL) STRICT;
INSERT INTO wakes VALUES(7,1000.0);
CREATE INDEX wakes_session ON wakes (session, awake);

pragma user_version=3;
pragma application_id=1095189074;

COMMIT TRANSACTION;

PRAGMA foreign_keys=ON;
