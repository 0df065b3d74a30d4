"""When a question is answered: only by a reply that still stands, sent to the asker by someone who was asked."""

from agent_bridge.kernel import events
from agent_bridge.kernel.context import Context
from agent_bridge.model.mail import Message
from agent_bridge.store import deliveries, messages, sessions


def answer_to(ctx: Context, question: Message) -> Message | None:
    """Return the first answer that stands."""
    for reply in messages.replies(ctx.tx, question, question.sender):
        author = sessions.get(ctx.tx, reply.sender)
        if deliveries.was_sent_to(ctx.tx, question.id, author.id, author.line):
            return reply
    return None


def note_reply(ctx: Context, parent: Message, author: int) -> None:
    """Record that the author has just replied to the message."""
    answered = bool(parent.ask and answer_to(ctx, parent))
    deliveries.answer(ctx.tx, parent.id, author, asked=not answered)
    if answered:
        deliveries.close_question(ctx.tx, parent.id)


def on_withdrawn(ctx: Context, event: events.Withdrawn) -> None:
    """Open a question again when its only answer is withdrawn."""
    question = messages.get(ctx.tx, event.message.reply_to or 0)
    if question and question.ask and not question.withdrawn and not answer_to(ctx, question):
        deliveries.reopen_question(ctx.tx, question.id)
