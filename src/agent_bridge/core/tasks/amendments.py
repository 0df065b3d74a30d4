"""What a delegator or the human says about a task after giving it.

While the task is open, that is an amendment. Once it has ended, it is a follow-up, whose answer goes to whoever asked.
"""

from agent_bridge.core.mail import questions
from agent_bridge.core.mail.addresses import Address
from agent_bridge.core.mail.posting import draft, notify, post
from agent_bridge.core.tasks import lifecycle
from agent_bridge.kernel import events
from agent_bridge.kernel.context import Context
from agent_bridge.model.errors import Refused
from agent_bridge.model.mail import Composed, Message, Quoted
from agent_bridge.model.sessions import HUMAN, Session
from agent_bridge.model.tasks import FINAL, Assignment, Task
from agent_bridge.store import deliveries, messages, sessions, tasks

MOST_QUESTIONS = 200


def steers(ctx: Context, task: Task, session: int) -> bool:
    """Return whether the session's words about the task are instructions for its assignees."""
    return session in (task.delegator, HUMAN) and not tasks.part_of(ctx.tx, task.id, session)


def amend(ctx: Context, message: Message, task: Task, to: Address | None) -> Address | None:
    """If this message changes an open task, mark it so and return who must read it."""
    parts = [part for part in tasks.parts(ctx.tx, task.id) if part.status not in FINAL]
    if to:
        parts = [part for part in parts if part.session in {each.id for each in to.recipients}]
    if message.sender not in (task.delegator, HUMAN) or not parts or message.sender in {part.session for part in parts}:
        return None
    record(ctx, message, task, parts)
    if message.sender != task.delegator:
        news: Composed = [f"The human has amended t{task.id}: ", Quoted(message.text, inline=True)]
        notify(ctx, task.delegator, news, False, task.id)
    # An assignee that has not been offered the task yet gets its amendments with the offer.
    later = {part.session for part in parts if part.status == "pending"}
    readers = [sessions.get(ctx.tx, part.session) for part in parts]
    to = to or Address(readers[0].name if task.pool and not later else task.address, readers)
    return Address(to.name, [each for each in to.recipients if each.id not in later])


def record(ctx: Context, message: Message, task: Task, parts: list[Assignment]) -> None:
    """Make the message an amendment of these assignments."""
    message.kind = "amendment"
    tasks.add_step(ctx.tx, task.id, ctx.now, message.sender, "amended", message.text)
    for part in parts:
        if message.priority == "fyi":  # it starts no turn, so the assignee is no less stuck
            continue
        lifecycle.carry_on(ctx, task, part, by=message.sender)


def follow_up(ctx: Context, message: Message, task: Task) -> Address:
    """Return who must read a reply to a task that has ended: those who worked on it, and never anyone else."""
    parts = tasks.parts(ctx.tx, task.id)
    had_it = [part for part in parts if deliveries.state(ctx.tx, part.offer, part.session) not in (None, "withdrawn")]
    if not had_it:
        raise Refused(f"t{task.id} has ended as {task.status}, and nobody ever worked on it.", "Delegate a new task.")
    message.ask = message.ask or message.priority != "fyi"
    readers = [sessions.get(ctx.tx, part.session) for part in had_it]
    return Address(readers[0].name if len(readers) == 1 else task.address, readers)


def on_posted(ctx: Context, event: events.Posted) -> None:
    """Let an assignee's final answer stand for its answer to a follow-up, as it does for a report."""
    message = event.message
    if message.task and message.ask and message.kind == "mail":
        for reader in event.readers:
            if (part := tasks.part_of(ctx.tx, message.task, reader.id)) and part.status in FINAL:
                lifecycle.set_inferable(ctx, part, True)


def followed_up(ctx: Context, session: Session) -> list[tuple[Assignment, Message]]:
    """Return the follow-ups that the session has read and not answered, each with its ended assignment."""
    found = []
    for question in deliveries.questions_to(ctx.tx, session.id, MOST_QUESTIONS):
        part = tasks.part_of(ctx.tx, question.task, session.id) if question.task else None
        if part and part.status in FINAL and deliveries.state(ctx.tx, question.id, session.id) == "delivered":
            parent = messages.get(ctx.tx, question.reply_to or 0)
            if parent and parent.kind == "task":
                found.append((part, question))
    return found


def answer_follow_ups(ctx: Context, task: Task, part: Assignment, answer: str) -> list[str]:
    """Send an assignee's late word to all who have written to it about the ended task. Returns their names."""
    ended = tasks.last_step(ctx.tx, task.id, part.status)
    asked = deliveries.unanswered_about(ctx.tx, task.id, part.session, task.ended_at or (ended[0] if ended else 0))
    latest = {question.sender: question for question in asked}
    for sender, question in latest.items():
        post(ctx, draft(ctx, answer, sender=part.session, parent=question), sessions.get(ctx.tx, sender))
    for question in asked:
        questions.note_reply(ctx, question, part.session)
        deliveries.answer(ctx.tx, question.id, part.session)  # one reply answers a sender's earlier questions too
    return [sessions.name_of(ctx.tx, sender) for sender in latest]
