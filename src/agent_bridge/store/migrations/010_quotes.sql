-- For a text that the bridge wrote, the places of others' words in it, as JSON. Empty means that all is the sender's.
ALTER TABLE messages ADD COLUMN quotes TEXT NOT NULL DEFAULT '';
