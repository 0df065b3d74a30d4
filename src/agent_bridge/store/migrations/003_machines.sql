-- `sent` numbers what we address to a machine, without gaps.
CREATE TABLE machines (name TEXT PRIMARY KEY, sent INTEGER NOT NULL DEFAULT 0) STRICT, WITHOUT ROWID;

-- Kept until that machine's daemon confirms. A large packet is several pieces, all but the last with `more`.
CREATE TABLE outbox (
    machine TEXT NOT NULL,
    number INTEGER NOT NULL,
    more INTEGER NOT NULL,
    piece BLOB NOT NULL,
    UNIQUE (machine, number)
) STRICT;

-- How far we have got with each store that has written to us, and the pieces of a packet that is not yet whole.
CREATE TABLE received (machine TEXT, epoch TEXT, number INTEGER NOT NULL, PRIMARY KEY (machine, epoch))
STRICT, WITHOUT ROWID;
CREATE TABLE pieces (machine TEXT NOT NULL, epoch TEXT NOT NULL, piece BLOB NOT NULL) STRICT;

-- The name that a message, task or document has on every machine: `m42@laptop/RANDOM`.
-- A task has one copy for each assignee here, named as its owner knows that assignee.
CREATE TABLE crossings (
    kind TEXT,
    id INTEGER,
    uid TEXT NOT NULL,
    machine TEXT NOT NULL,      -- its owner; empty when that is us
    assignee TEXT NOT NULL,
    PRIMARY KEY (kind, id)
) STRICT, WITHOUT ROWID;
CREATE INDEX crossings_uid ON crossings (uid);

CREATE TABLE receipts_due (message INTEGER, session INTEGER, PRIMARY KEY (message, session)) STRICT, WITHOUT ROWID;
CREATE TRIGGER receipt_due AFTER UPDATE OF state ON deliveries
WHEN new.state IN ('delivered', 'answered') AND new.state != old.state
    AND (SELECT machine FROM crossings WHERE kind = 'm' AND id = new.message) != ''
BEGIN
    INSERT INTO receipts_due VALUES (new.message, new.session) ON CONFLICT DO NOTHING;
END;
