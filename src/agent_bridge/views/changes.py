"""A task's diff, as the list of its files and one page of the patch."""

import asyncio
import os
import tempfile
from functools import partial
from typing import BinaryIO

from msgspec import Struct
from msgspec.structs import replace

from agent_bridge.core.tasks import results
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Result
from agent_bridge.model.changes import FileChange, Work
from agent_bridge.model.errors import NotFound
from agent_bridge.model.hints import hint
from agent_bridge.model.jobs import Job
from agent_bridge.model.text import count, one_line, quote
from agent_bridge.runner import changes, worktrees
from agent_bridge.search.masking import mask
from agent_bridge.store import jobs, sessions, tasks
from agent_bridge.system import git, repos

MOST_LISTED = 100
# A page runs on by up to this many bytes to end a line or a private key, since half a secret would not be masked.
OVERRUN = 8_000


class Diff(Result):
    task: str
    branch: str
    base: str  # `git diff BASE HEAD` gives the same patch
    head: str
    committed: bool  # else it includes what is only in the worktree so far
    files: list[FileChange]
    patch: str
    size: int  # of the whole patch, in bytes
    offset: int
    next: int | None  # the offset of the next page

    def listing(self) -> str:
        rows = [f"{self.task} changed {count(len(self.files), 'file')} on {self.branch}."]
        for each in self.files[:MOST_LISTED]:
            name = each.path if each.path == each.old_path else f"{each.old_path} -> {each.path}"
            rows.append(f"  {one_line(name, 200)} " + ("(binary)" if each.binary else f"+{each.added} -{each.removed}"))
        if len(self.files) > MOST_LISTED:
            rows.append(f"  and {len(self.files) - MOST_LISTED} more")
        return "\n".join(rows)

    def render(self) -> str:
        rows = [] if self.offset else [self.listing()]
        if self.patch:
            rows.append(quote(self.patch.removesuffix("\n")))
        if self.next:
            rows.append(f"Bytes {self.offset} to {self.next} of {self.size}. For more, add: --offset {self.next}")
        return "\n".join(rows) or "The patch ends before that offset."


class Commits(Struct):
    """What a session committed in its own checkout while it had a task."""

    session: int
    folder: str
    branch: str
    work: Work


def commits_of(ctx: Context, task: int) -> Commits | None:
    """Return the commits of a task that has ended, if one session on this machine did it and made any."""
    part, *others = tasks.parts(ctx.tx, task)
    seen, session = results.evidence_of(part), sessions.get(ctx.tx, part.session)
    if others or session.kind == "remote" or not (seen and seen.commits and part.base):
        return None
    work = Work(part.base, seen.commits[0].partition(" ")[0], "", True)
    # A session's own worktree is removed once it has landed, but its project keeps the commits.
    place = repos.locate(part.folder)
    return Commits(session.id, place.project if place.git_dir else session.project, seen.branch, work)


async def page(ctx: Context, task: int, file: str, offset: int, limit: int) -> Diff:
    """Return the task's changed files, with up to about `limit` bytes of the patch of one file or of all."""
    if job := jobs.with_worktree_for(ctx.tx, task):
        under_way = job.task == task and job.state != "ended"
        read = partial(_of_job, job, task, jobs.work(ctx.tx, task), under_way)
    elif made := commits_of(ctx, task):
        read = partial(_page, task, made.folder, made.branch, made.work)
    else:
        why = f"t{task} has no diff, since no job did it in a worktree and it has left no commit."
        raise NotFound(why, f"{hint('read', ref=f't{task}')} shows what it changed.")
    try:
        return await asyncio.to_thread(read, file, offset, limit)
    except (git.GitFailed, OSError) as error:
        raise NotFound(f"git cannot show the diff of t{task}: {error}", "Its commits may have been removed.") from None


def _of_job(job: Job, task: int, work: Work | None, under_way: bool, file: str, offset: int, limit: int) -> Diff:
    root = worktrees.root_of(job.worktree, job.branch)
    # A job of release 0.1.0 left no record, so its worktree is all there is.
    if (under_way or not (work and work.head)) and job.base and os.path.isdir(root):
        try:
            work = changes.so_far(root, job.base, job.target)
        except (git.GitFailed, OSError):
            if not work:  # else the worktree has just been removed
                raise
    return _page(task, worktrees.checkout_of(root), job.branch, work, file, offset, limit)


def _page(task: int, checkout: str, branch: str, work: Work | None, file: str, offset: int, limit: int) -> Diff:
    shown = Diff(f"t{task}", branch, "", "", True, [], "", 0, offset, None)
    if not (work and work.head):
        return shown
    shown.base, shown.head, shown.committed = work.base, work.head, bool(work.committed)
    found = changes.files(checkout, work.base, work.head)
    shown.files = [replace(each, path=_readable(each.path), old_path=_readable(each.old_path)) for each in found]
    only = next((raw for raw, each in zip(found, shown.files, strict=True) if each.path == file), None)
    if file and not only:
        raise NotFound(f"t{task} did not change {file!r}.", "Name a path as its diff lists it.")
    if limit:
        with tempfile.TemporaryDirectory() as scratch:
            changes.write_patch(checkout, work.base, work.head, only, output := os.path.join(scratch, "patch"))
            with open(output, "rb") as patch:
                data, shown.size = _read(patch, offset, limit), os.path.getsize(output)
        shown.patch = mask(data.decode(errors="replace"))
        shown.next = offset + len(data) if offset + len(data) < shown.size else None
    return shown


def _read(patch: BinaryIO, offset: int, limit: int) -> bytes:
    patch.seek(offset)
    data, most = bytearray(patch.read(limit)), limit + OVERRUN
    while not data.endswith(b"\n") or data.rfind(b"-----BEGIN") > data.rfind(b"-----END"):
        if not (line := patch.readline(most - len(data))):
            break
        data += line
    while (byte := patch.read(1)) and byte[0] & 0xC0 == 0x80 and len(data) < most + 3:  # the rest of a character
        data += byte
    return bytes(data)


def _readable(path: str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")
