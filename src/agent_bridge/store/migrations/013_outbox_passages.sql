-- A piece of a long text is not copied into the outbox. It is `size` bytes of a passage, from byte `start` on.
ALTER TABLE outbox ADD COLUMN passage INTEGER;
ALTER TABLE outbox ADD COLUMN start INTEGER NOT NULL DEFAULT 0;
ALTER TABLE outbox ADD COLUMN size INTEGER NOT NULL DEFAULT 0;
CREATE INDEX outbox_passages ON outbox (passage) WHERE passage IS NOT NULL;
