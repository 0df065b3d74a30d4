-- Why an assignment is stuck gets a name beside its sentence, and a time at which that should be over.
ALTER TABLE assignments ADD COLUMN stuck TEXT NOT NULL DEFAULT '';
ALTER TABLE assignments ADD COLUMN retry_at REAL;

UPDATE assignments SET stuck = CASE
    WHEN (SELECT kind FROM sessions WHERE id = session) = 'remote' AND problem GLOB '* says *' THEN 'remote'
    WHEN status = 'blocked' THEN 'error'
    WHEN problem GLOB '* went offline' THEN 'offline'
    WHEN problem GLOB '* has been silent for *' THEN 'silent'
    ELSE 'interrupted'
END WHERE problem != '';

-- A notice of a document names it in a field, and not only in its words.
ALTER TABLE messages ADD COLUMN document INTEGER;

CREATE INDEX assignments_retry ON assignments (retry_at) WHERE open AND retry_at IS NOT NULL;
