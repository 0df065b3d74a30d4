-- The hints in a message's text, as JSON, so that each reader can be shown them in its own syntax.
ALTER TABLE messages ADD COLUMN hints TEXT NOT NULL DEFAULT '';
