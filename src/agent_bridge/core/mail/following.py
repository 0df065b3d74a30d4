"""Following all of the team's mail as it is sent, without marking any of it as read."""

from agent_bridge.core import exclusion
from agent_bridge.kernel import events
from agent_bridge.kernel.context import Context, Runtime, Service
from agent_bridge.model.mail import Message
from agent_bridge.store import messages

MOST_FOLLOWERS = 50
MOST_AT_ONCE = 50


class Followers(Service):
    """Remembers, for each connection that follows, its session and the last message that it was shown."""

    def __init__(self, hub: Runtime) -> None:
        super().__init__(hub)
        self.places: dict[str, tuple[int, int]] = {}


def news(ctx: Context) -> list[Message]:
    """Return the mail since the caller's connection last asked. The first time, that is none."""
    places = ctx.hub.service(Followers).places
    _, last = places.pop(ctx.origin.id, (0, messages.last_id(ctx.tx)))
    found: list[Message] = []
    while not found and (page := messages.after(ctx.tx, last, MOST_AT_ONCE)):
        last, found = page[-1].id, [each for each in page if not exclusion.hides_message(ctx, each)]
    places[ctx.origin.id] = ctx.caller.id, last
    if len(places) > MOST_FOLLOWERS:  # the one that has not asked for longest has gone
        del places[next(iter(places))]
    return found


def on_posted(ctx: Context, _: events.Posted) -> None:
    for session in {session for session, _ in ctx.hub.service(Followers).places.values()}:
        ctx.hub.nudge(session)
