"""The text with which an assignee is given a task."""

from agent_bridge.kernel.context import Context
from agent_bridge.model.mail import Part, Quoted
from agent_bridge.model.sessions import BRIDGE, HUMAN
from agent_bridge.model.tasks import Task
from agent_bridge.model.text import MAX_TEXT, duration, joined, quote
from agent_bridge.store import messages, tasks

MOST_OFFERED = MAX_TEXT + (1 << 20)  # the longest prompt, and room for what goes with it
DELIVERABLE = "\n\nDeliverable: "


def opening(task: Task, prompt: str) -> str:
    """Return the words with which every offer of the task begins."""
    return joined(DELIVERABLE, prompt, task.deliverable)


def text_of(ctx: Context, task: Task, prompt: str | None = None, note: str = "") -> list[Part]:
    """Put the offer together. `prompt` is given for a task so new that it has no amendments."""
    parts = _parts(ctx, task, prompt, note)
    whole = "".join(part.text if isinstance(part, Quoted) else part for part in parts)
    if len(whole) > MOST_OFFERED:
        cut = "\n\nThe amendments and earlier results are cut here. `read` has each task whole."
        return [Quoted(whole[:MOST_OFFERED]), cut]
    # A reader takes the quoted lines of the human's mail for its user's, so others' words must be quoted twice there.
    return [Quoted(whole)] if task.delegator == HUMAN else [*parts]


def _parts(ctx: Context, task: Task, prompt: str | None, note: str) -> list[str | Quoted]:
    asked = prompt or tasks.prompt(ctx.tx, task.id)
    parts: list[str | Quoted] = [asked if task.delegator == BRIDGE else Quoted(asked)]
    if task.deliverable:
        parts += [DELIVERABLE, Quoted(task.deliverable)]
    if note:
        parts.append(f"\n\n{note}")
    if task.deadline:
        parts.append(f"\n\nDeadline: in {duration(task.deadline - ctx.awake)}.")
    if not prompt:
        for each in messages.instructions(ctx.tx, task.id):
            if each.kind == "amendment" and not each.withdrawn:
                words = messages.whole_text(ctx.tx, each)
                if each.sender == HUMAN != task.delegator:  # on quoted lines, these would pass for the delegator's
                    parts += ["\n\nAmended: ", Quoted(words, inline=True), " (by the human)"]
                else:
                    parts += ["\n\nAmended: ", Quoted(words)]
    for prior in tasks.priors(ctx.tx, task.id):
        for part in tasks.parts(ctx.tx, prior.id):
            parts.append(f"\n\nResult of t{prior.id} ({prior.title!r}):\n{quote(part.result)}")
    return parts
