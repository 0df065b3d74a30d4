"""What a session is working on, and the question that it last ended a turn with."""

import re

from agent_bridge.core import exclusion
from agent_bridge.kernel.context import Context
from agent_bridge.model.sessions import Session
from agent_bridge.model.tasks import Assignment
from agent_bridge.model.text import one_line
from agent_bridge.store import sessions, tasks

# A prompt made only of these words lets the work go on, and does not say what it is.
_ASSENT = re.compile(
    r"(?:\W|\d|\b(?:y|n|yes|yep|yeah|no|ok|okay|sure|fine|good|great|thanks|thank|you|please|go|on|ahead|carry|continue"
    r"|proceed|keep|going|do|it|that|so|try|again|retry|lgtm|looks|sounds)\b)*",
    re.I,
)
_ASKS = re.compile(r"[?\uff1f][*_\"')\s]*$", re.M)


def note_prompt(ctx: Context, session: Session, prompt: str) -> None:
    """Record what the human has typed, which must be masked already."""
    doing = one_line(prompt, 80)
    is_new_work = not _ASSENT.fullmatch(doing)
    sessions.update(ctx.tx, session, question="")
    if is_new_work:
        sessions.update(ctx.tx, session, prompted_at=ctx.now, handoff=None)
    if not exclusion.keeps_prompts(ctx, session):
        return
    sessions.set_instruction(ctx.tx, session.id, prompt[:2000])
    if session.doing and not is_new_work:
        return
    # Until the client gives the session a title of its own, the prompt stands in for one.
    title = doing if session.title in ("", session.doing) else session.title
    sessions.update(ctx.tx, session, doing=doing, title=title)


def closing_question(answer: str) -> str:
    """Return the question in the last paragraph of an answer, or in the one before a closing list of choices."""
    paragraphs = re.split(r"\n\s*\n", answer[-4000:].strip())
    if len(paragraphs) > 1 and re.match(r"\s*([-*]|\w[.)])\s", paragraphs[-1]):
        paragraphs.pop()
    asking = [line for line in paragraphs[-1].splitlines() if _ASKS.search(line)]
    return asking[-1].strip() if asking else ""


def note_question(ctx: Context, session: Session, question: str) -> None:
    if question and exclusion.keeps_prompts(ctx, session):
        # The end of a long line is the part that asks.
        shown = question if len(question) <= 200 else "…" + question[-199:]
        sessions.update(ctx.tx, session, question=one_line(shown, 200), asked_at=ctx.now)


def present_task(ctx: Context, session: Session) -> Assignment | None:
    """Return the task that the session took up last, unless the human has given it other work since."""
    return next(iter(tasks.parts_in_hand(ctx.tx, session.id, session.prompted_at, 1)), None)


def describe(ctx: Context, session: Session) -> str:
    """Say what the session is working on, or last worked on."""
    if exclusion.hides_session(ctx, session):
        return ""
    if (part := present_task(ctx, session)) and (task := tasks.get(ctx.tx, part.task)):
        return f"t{task.id}" if exclusion.hides_task(ctx, task.id) else f"t{task.id}: {task.title}"
    return session.doing or session.title
