"""What a job has changed in its worktree."""

from msgspec import Struct


class FileChange(Struct):
    path: str
    old_path: str  # differs from `path` if the file was renamed
    added: int
    removed: int
    binary: bool


class Work(Struct):
    """A job's own changes, as the two ends of a diff. Each end is the id of a commit or of a tree."""

    base: str
    head: str
    summary: str  # for a reader; empty if nothing has changed and nothing went wrong
    committed: bool = True  # else the job's branch lacks some of it, and the summary says why
