"""The text with which an assignee is given a task."""

from agent_bridge.kernel.context import Context
from agent_bridge.model.mail import Part, Quoted
from agent_bridge.model.sessions import BRIDGE, HUMAN
from agent_bridge.model.tasks import Task
from agent_bridge.model.text import MAX_TEXT, duration, joined, quote
from agent_bridge.store import messages, tasks, texts

MOST_OFFERED = MAX_TEXT + (1 << 20)  # the longest prompt, and room for what goes with it
MOST_QUOTED = 250_000  # characters of earlier results, which are copied into the offer because each line is marked
DELIVERABLE = "\n\nDeliverable: "


def opening(task: Task, prompt: str) -> str:
    """Return the words with which every offer of the task begins."""
    return joined(DELIVERABLE, prompt, task.deliverable)


def text_of(ctx: Context, task: Task, note: str = "") -> list[Part]:
    """Put the offer together. It shares the passages of a long prompt or amendment."""
    parts = _parts(ctx, task, note)
    pieces = [part.text if isinstance(part, Quoted) else part for part in parts]
    if sum(map(len, pieces)) > MOST_OFFERED:
        cut = "\n\nThe amendments and earlier results are cut here. `read` has each task whole."
        return [Quoted(texts.cut_off(ctx.tx, texts.keep(ctx.tx, *pieces), MOST_OFFERED)), cut]
    # A reader takes the quoted lines of the human's mail for its user's, so others' words must be quoted twice there.
    return [Quoted(texts.keep(ctx.tx, *pieces))] if task.delegator == HUMAN else [*parts]


def _parts(ctx: Context, task: Task, note: str) -> list[str | Quoted]:
    asked = tasks.kept_prompt(ctx.tx, task.id)
    parts: list[str | Quoted] = [texts.whole(ctx.tx, asked) if task.delegator == BRIDGE else Quoted(asked)]
    if task.deliverable:
        parts += [DELIVERABLE, Quoted(task.deliverable)]
    if note:
        parts.append(f"\n\n{note}")
    if task.deadline:
        parts.append(f"\n\nDeadline: in {duration(task.deadline - ctx.awake)}.")
    for each in messages.instructions(ctx.tx, task.id):
        if each.kind == "amendment" and not each.withdrawn:
            words = messages.kept_text(ctx.tx, each)
            if each.sender == HUMAN != task.delegator:  # on quoted lines, these would pass for the delegator's
                parts += ["\n\nAmended: ", Quoted(words, inline=True), " (by the human)"]
            else:
                parts += ["\n\nAmended: ", Quoted(words)]
    return [*parts, *_earlier_results(ctx, task)]


def _earlier_results(ctx: Context, task: Task) -> list[str]:
    """Quote the results of the tasks that it waited for."""
    results = [
        (prior, part.whole_result) for prior in tasks.priors(ctx.tx, task.id) for part in tasks.parts(ctx.tx, prior.id)
    ]
    share = _fair_share([len(result) for _, result in results], MOST_QUOTED)
    return [
        joined(
            "\n",
            f"\n\nResult of t{prior.id} ({prior.title!r}):",
            quote(texts.between(ctx.tx, [result], 0, share)),
            len(result) > share and f"It is cut here. `read` has t{prior.id} whole.",
        )
        for prior, result in results
    ]


def _fair_share(lengths: list[int], room: int) -> int:
    """Return the length to which the longest texts must be cut, for all to fit in the room."""
    for served, length in enumerate(sorted(lengths)):
        if length > (share := room // (len(lengths) - served)):
            return share
        room -= length
    return max(lengths, default=0)
