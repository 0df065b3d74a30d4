"""The text with which an assignee is given a task."""

from agent_bridge.kernel.context import Context
from agent_bridge.model.tasks import Task
from agent_bridge.model.text import MAX_TEXT, duration, joined, quote
from agent_bridge.store import messages, tasks

MOST_OFFERED = MAX_TEXT + (1 << 20)  # the longest prompt, and room for what goes with it


def opening(task: Task, prompt: str) -> str:
    """Return the words with which every offer of the task begins."""
    return joined("\n\n", prompt, task.deliverable and f"Deliverable: {task.deliverable}")


def text_of(ctx: Context, task: Task, prompt: str | None = None, note: str = "") -> str:
    """Put the offer together. `prompt` is given for a task so new that it has no amendments."""
    pieces = [opening(task, prompt or tasks.prompt(ctx.tx, task.id)), note]
    if task.deadline:
        pieces.append(f"Deadline: in {duration(task.deadline - ctx.awake)}.")
    if not prompt:
        for each in messages.instructions(ctx.tx, task.id):
            if each.kind == "amendment" and not each.withdrawn:
                pieces.append(f"Amended: {messages.whole_text(ctx.tx, each)}")
    for prior in tasks.priors(ctx.tx, task.id):
        for part in tasks.parts(ctx.tx, prior.id):
            pieces.append(f"Result of t{prior.id} ({prior.title!r}):\n{quote(part.result)}")
    whole = joined("\n\n", *pieces)
    if len(whole) <= MOST_OFFERED:
        return whole
    return f"{whole[:MOST_OFFERED]}\n\nThe amendments and earlier results are cut here. `read` has each task whole."
