"""The board's routes. The page itself is empty; `/view` gives the HTML of each of its regions that has changed."""

import hashlib
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote, urlencode

import jinja2
import msgspec
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from agent_bridge.clients import CLIENTS
from agent_bridge.core.jobs import approvals
from agent_bridge.daemon.connections.peers import Peer
from agent_bridge.daemon.hub import Hub
from agent_bridge.model import text
from agent_bridge.model.errors import BadInput, BridgeError, NotFound
from agent_bridge.model.sessions import HUMAN
from agent_bridge.ops import needs
from agent_bridge.store import deliveries, records
from agent_bridge.version import VERSION
from agent_bridge.web import bell
from agent_bridge.web.api import arguments_in, body_of, json_response, while_connected
from agent_bridge.web.live import Pulse
from agent_bridge.web.markup import markdown, visible
from agent_bridge.web.views import VIEWS, Number, Page, Query, ask, cost, frame, history, mail, tasks  # noqa: F401

HERE = Path(__file__).parent


def link(page: str, key: object = "", **options: object) -> str:
    given = urlencode({name: value for name, value in options.items() if value})
    return f"#/{page}" + f"/{quote(str(key), safe='')}" * bool(key) + f"?{given}" * bool(given)


def _shown(value: object) -> object:
    return visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(HERE / "templates"),
    autoescape=True,
    auto_reload=False,
    finalize=_shown,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
TEMPLATES.globals |= {"link": link, "CLIENTS": CLIENTS, "WANTS": approvals.WANTS, "VERSION": VERSION}
TEMPLATES.filters |= {"markdown": markdown, "one_line": text.one_line, "duration": text.duration, "of": text.count}


def _render(template: str, values: dict[str, Any]) -> str:
    return TEMPLATES.get_template(f"{template}.html").render(values)


async def shell(request: Request) -> Response:
    return HTMLResponse(_render("shell", {"seal": request.scope.get("seal", "")}))


async def view(request: Request) -> Response:
    hub: Hub = request.app.state.hub
    pulse: Pulse = request.app.state.pulse
    try:
        query = msgspec.convert(dict(request.query_params), Query, strict=False)
    except msgspec.ValidationError as error:
        raise BadInput(f"That address is not a page: {error}.", "Choose one in the sidebar.") from None
    if query.seen:
        await body_of(request)
        await while_connected(request, pulse.news(query.seen, query.wait))
    await hub.store.committed()
    with pulse.drawing():
        return json_response({"version": pulse.version} | await draw(hub, query))


async def draw(hub: Hub, query: Query) -> dict[str, Any]:
    ctx = hub.context(Peer(), HUMAN)
    waiting = sorted((await ask(ctx, needs.needs)).needs, key=lambda need: need.kind != "approval")  # they expire
    values = frame.surroundings(ctx, waiting, query.key) | {"query": query, "me": ctx.caller.name}
    regions = {name: _render(name, values) for name in ("sidebar", "presets")}
    ringer = hub.service(bell.Bell)
    answer: dict[str, Any] = {"release": VERSION, "count": len(waiting) or values["unread"]}
    answer["bell"] = {"on": ringer.on, "allowed": hub.config.bell, "last": ringer.last}
    if not query.frame:
        try:
            if query.page not in VIEWS:
                raise NotFound("There is no such page.", "Choose one in the sidebar.")
            page = await VIEWS[query.page](ctx, query)
        except BridgeError as error:
            page = Page("refusal", "Not found" if isinstance(error, NotFound) else "Not shown", {"problem": str(error)})
        regions["page"] = _render(page.template, values | page.values | {"title": page.title})
        answer["page"] = {"title": visible(page.title), "compose": page.compose, "wait": page.wait, "still": page.still}
    digests = {name: hashlib.sha256(html.encode()).hexdigest()[:16] for name, html in regions.items()}
    changed = {name: [digests[name], html] for name, html in regions.items() if digests[name] not in query.have}
    return answer | {"regions": changed}


class _Noted(msgspec.Struct, forbid_unknown_fields=True):
    opened: Annotated[list[Number], msgspec.Meta(max_length=1000)] = []  # messages that the human has had on screen
    bell: bool | None = None


async def note(request: Request) -> Response:
    """The two changes that only the board makes."""
    hub: Hub = request.app.state.hub
    try:
        noted = msgspec.convert(arguments_in(await body_of(request)), _Noted)
    except msgspec.ValidationError as error:
        raise BadInput(f"Bad arguments: {error}.", "It takes: opened, bell.") from None
    await hub.run(lambda ctx: deliveries.deliver(ctx.tx, HUMAN, noted.opened))
    if noted.bell is not None:
        await hub.run(lambda ctx: records.set_fact(ctx.tx, bell.SWITCH, noted.bell))
    return json_response({})
