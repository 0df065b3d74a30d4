"""The runner: a detached process that holds one client, and all that it needs for that."""
