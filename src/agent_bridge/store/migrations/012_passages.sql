-- A long text keeps only its start in its row. The row's `rest` lists the passages that follow, as JSON: [[id, length]].
-- Ids are never used again, so a passage that has been found unused stays so.
CREATE TABLE passages (id INTEGER PRIMARY KEY AUTOINCREMENT, text TEXT NOT NULL) STRICT;

ALTER TABLE messages ADD COLUMN rest TEXT NOT NULL DEFAULT '';
ALTER TABLE prompts ADD COLUMN rest TEXT NOT NULL DEFAULT '';
ALTER TABLE assignments ADD COLUMN result_rest TEXT NOT NULL DEFAULT '';
ALTER TABLE versions ADD COLUMN context_rest TEXT NOT NULL DEFAULT '';
ALTER TABLE versions ADD COLUMN body_rest TEXT NOT NULL DEFAULT '';
CREATE INDEX messages_long ON messages (rest) WHERE rest != '';
CREATE INDEX prompts_long ON prompts (rest) WHERE rest != '';
CREATE INDEX assignments_long ON assignments (result_rest) WHERE result_rest != '';
CREATE INDEX versions_long_context ON versions (context_rest) WHERE context_rest != '';
CREATE INDEX versions_long_body ON versions (body_rest) WHERE body_rest != '';

-- Each `forget` that has not finished, with the ids that it chose, as JSON.
CREATE TABLE erasures (id INTEGER PRIMARY KEY AUTOINCREMENT, selection TEXT NOT NULL) STRICT;

-- Release 0.1.0 did not overwrite what it freed, so a store that has been in use is written afresh once.
INSERT INTO facts SELECT 'needs rewriting', 1
WHERE EXISTS (SELECT 1 FROM sessions WHERE id > 2) OR EXISTS (SELECT 1 FROM messages) OR EXISTS (SELECT 1 FROM versions);
