"""One list of all that waits on the human."""

from typing import Annotated

from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Result, arg, op
from agent_bridge.model import paging
from agent_bridge.model.hints import hint
from agent_bridge.model.text import joined
from agent_bridge.views.needs import Need as Need
from agent_bridge.views.needs import gather


class Needs(Result):
    needs: list[Need]
    total: int = 0  # on all pages
    cursor: int | None = None  # for the next page

    def render(self) -> str:
        more = self.cursor and f"{self.cursor} of {self.total}. Next: {hint('needs', cursor=self.cursor).bare}"
        return joined("\n\n", *(each.render() for each in self.needs), more) or "Nothing needs you."


@op(reads=True)
def needs(
    ctx: Context,
    *,
    limit: Annotated[int, arg("At most this many", ge=1, le=1000)] = 50,
    cursor: Annotated[int, arg("From the page before", ge=0, le=10**15)] = 0,
) -> Needs:
    """List what waits on the human, with what holds up the most work first."""
    found = gather(ctx)
    shown, following = paging.page(found[cursor:], limit, cursor)
    return Needs(shown, len(found), following)
