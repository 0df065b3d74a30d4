"""Tasks as other bridges see them: in separate fields, where our own tools give one text."""

from msgspec import Struct

from agent_bridge.core.mail.posting import find_message
from agent_bridge.core.tasks import lifecycle, offers, pools
from agent_bridge.core.tasks.lookup import find_task, in_hand
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Result, Seconds, Text, op
from agent_bridge.model.tasks import Task
from agent_bridge.model.text import MAX_TEXT
from agent_bridge.store import messages, tasks, texts
from agent_bridge.views.delegation import Delegated, give

BEFORE_CONTEXT = "\n\nContext: "


@op()
def assign(
    ctx: Context, to: str, prompt: Text, *, context: Text, deliverable: str, deadline: Seconds, topic: str
) -> Delegated:
    """Give a task that has a context. Readers of our own tools get that as the end of its prompt."""
    has_context = bool(context and prompt.strip())
    text = texts.keep(ctx.tx, prompt, BEFORE_CONTEXT, context) if has_context else prompt
    given = give(ctx, pools.resolve(ctx, to), text, deliverable, [], deadline, 0, topic)
    if has_context:
        tasks.set_context_start(ctx.tx, find_task(ctx, given.id).id, len(prompt))
    return given


class Terms(Struct):
    prompt: str
    context: str
    deliverable: str
    notes: str = ""  # all else that an offer says: a deadline, amendments, earlier results
    cut: bool = False


class AllTerms(Result):
    terms: list[Terms]


def _terms(ctx: Context, task: Task, most: int = MAX_TEXT) -> Terms:
    prompt, context = tasks.prompt(ctx.tx, task.id), ""
    if start := tasks.context_start(ctx.tx, task.id):
        prompt, context = prompt[:start], prompt[start + len(BEFORE_CONTEXT) :]
    return Terms(prompt[:most], context[:most], task.deliverable, cut=max(len(prompt), len(context)) > most)


@op(reads=True)
def terms(ctx: Context, ids: list[str], *, most: int = MAX_TEXT) -> AllTerms:
    """Give what each task asks for, with at most so many characters of each field."""
    return AllTerms([_terms(ctx, find_task(ctx, ref), most) for ref in ids])


@op(reads=True)
def offered(ctx: Context, message: str, task: str) -> AllTerms:
    """Give what one offer of a task asks for."""
    found = find_task(ctx, task)
    text = messages.whole_text(ctx.tx, find_message(ctx, message))
    opening = offers.opening(found, tasks.prompt(ctx.tx, found.id))
    if not text.startswith(opening):  # it has been withdrawn, or was put together on another machine
        return AllTerms([Terms(text, "", "")])
    asked = _terms(ctx, found)
    asked.notes = text[len(opening) :].strip()
    return AllTerms([asked])


class Promised(Result):
    will_answer: bool


@op()
def answer_with_turn(ctx: Context, task: str) -> Promised:
    """Let the caller's final answer be the task's result, if the bridge will hear it and it can mean no other task."""
    me, found = ctx.caller, find_task(ctx, task)
    parts = in_hand(ctx, me)
    is_heard = bool(me.turn or me.job) and not ctx.subagent
    if not is_heard or [part.task for part in parts] != [found.id]:
        return Promised(False)
    lifecycle.set_inferable(ctx, parts[0], True)
    return Promised(True)
