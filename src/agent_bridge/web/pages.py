"""The board's routes. The page itself is empty; `/view` gives the HTML of each of its regions that has changed."""

import hashlib
import secrets
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import jinja2
import msgspec
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from agent_bridge.clients import CLIENTS, registry
from agent_bridge.core.jobs.approvals import WANTS
from agent_bridge.daemon.connections.peers import Peer
from agent_bridge.daemon.hub import Hub
from agent_bridge.machines.service import Machines
from agent_bridge.model import text
from agent_bridge.model.errors import BadInput, BridgeError, NotFound
from agent_bridge.model.sessions import HUMAN
from agent_bridge.model.usage import Tally, dollars
from agent_bridge.version import VERSION
from agent_bridge.web import long_text
from agent_bridge.web.api import body_of, json_response, while_connected
from agent_bridge.web.bell import Bell
from agent_bridge.web.links import is_item, item_link, link, linked, linked_notice, linked_reads
from agent_bridge.web.live import Pulse
from agent_bridge.web.markup import visible
from agent_bridge.web.views import documents, frame, mail, needs, review, search, tasks, team, today, transcripts, usage
from agent_bridge.web.views.page import Page, Query, View

HERE = Path(__file__).parent
# Each daemon serves its files at an address of its own, so a browser may keep them for good.
STATIC = f"/static/{secrets.token_hex(8)}"
SCRIPTS = sorted(path.name for path in (HERE / "static").glob("*.js"))
VIEWS: dict[str, View] = {
    "": mail.traffic,
    "inbox": mail.inbox,
    "thread": mail.thread,
    "message": mail.message,
    "topic": mail.topic,
    "topics": mail.topics,
    "group": mail.group,
    "session": mail.session,
    "task-mail": mail.of_task,
    "today": today.digest,
    "needs": needs.listing,
    "tasks": tasks.listing,
    "task": tasks.one,
    "report": tasks.report,
    "jobs": tasks.jobs,
    "review": review.queue,
    "docs": documents.listing,
    "doc": documents.one,
    "transcript": transcripts.transcript,
    "search": search.search,
    "sessions": team.sessions,
    "usage": usage.charts,
    "cost": team.cost,
}
PIECES = {"doc": documents.piece, "task": review.piece}


def _shown(value: object) -> object:
    return visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _tokens(tally: Tally) -> int:
    return tally.all_input_tokens + tally.output_tokens


def _roughly(number: int) -> str:
    for size, unit in ((10**9, "B"), (10**6, "M"), (10**3, "k")):
        if number >= size:
            return f"{number / size:.1f}{unit}"
    return str(number)


TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(HERE / "templates"),
    autoescape=True,
    auto_reload=False,
    finalize=_shown,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
TEMPLATES.globals |= {"link": link, "item_link": item_link, "CLIENTS": CLIENTS, "WANTS": WANTS, "VERSION": VERSION}
TEMPLATES.tests["item"] = is_item
TEMPLATES.filters |= {
    "prose": long_text.shown,
    "linked": linked,
    "linked_notice": linked_notice,
    "linked_reads": linked_reads,
    "one_line": text.one_line,
}
TEMPLATES.filters |= {"duration": text.duration, "of": text.count, "thousands": "{:,}".format}
TEMPLATES.filters |= {"dollars": dollars, "tokens": _tokens, "roughly": _roughly, "listing": text.listing}


def _render(template: str, values: dict[str, Any]) -> str:
    return TEMPLATES.get_template(f"{template}.html").render(values)


def _query(request: Request) -> Query:
    try:
        return msgspec.convert(dict(request.query_params), Query, strict=False)
    except msgspec.ValidationError as error:
        raise BadInput(f"That address is not a page: {error}.", "Choose one in the sidebar.") from None


async def shell(request: Request) -> Response:
    clients = registry.job_clients(request.app.state.hub.config)
    values = {"seal": request.scope.get("seal", ""), "job_clients": clients, "static": STATIC, "scripts": SCRIPTS}
    return HTMLResponse(_render("frame/shell", values))


async def view(request: Request) -> Response:
    hub: Hub = request.app.state.hub
    pulse: Pulse = request.app.state.pulse
    query = _query(request)
    await hub.service(Machines).look_at_all(longer=query.wait)
    if query.seen:
        await body_of(request)
        await while_connected(request, pulse.news(query.seen, query.wait))
    version = await pulse.settled()
    with pulse.drawing():
        return json_response({"version": version} | await draw(hub, query))


async def draw(hub: Hub, query: Query) -> dict[str, Any]:
    ctx = hub.context(Peer(), HUMAN)
    values = await frame.surroundings(ctx, query.key)
    values["waiting"], waiting = await needs.waiting(ctx, query)
    values |= {"query": query, "me": ctx.caller.name}
    summary = values["summary"]
    regions = {name: _render(f"frame/{name}", values) for name in ("sidebar", "presets")}
    answer: dict[str, Any] = {"release": VERSION, "count": values["waiting"] or summary.unread}
    bell = hub.service(Bell)
    answer["bell"] = {"on": bell.on, "allowed": hub.config.bell, "last": bell.last}
    if not query.frame:
        try:
            if query.page not in VIEWS:
                raise NotFound("There is no such page.", "Choose one in the sidebar.")
            page = await VIEWS[query.page](ctx, query)
            values |= await needs.cards(ctx, query, waiting[: page.cards])
        except BridgeError as error:
            page = Page("refusal", "Not found" if isinstance(error, NotFound) else "Not shown", {"problem": str(error)})
        regions["page"] = _render(page.template, values | page.values | {"title": page.title})
        answer["page"] = {name: getattr(page, name) for name in ("compose", "wait", "still", "dear")}
        answer["page"] |= {"title": visible(page.title), "draft": page.draft or link(query.page, query.key)}
        answer["instead"] = page.instead
    digests = {name: hashlib.sha256(html.encode()).hexdigest()[:16] for name, html in regions.items()}
    changed = {name: [digests[name], html] for name, html in regions.items() if digests[name] not in query.have}
    return answer | {"regions": changed}


async def piece(request: Request) -> Response:
    """Give the next lines of a diff."""
    query = _query(request)
    if query.page not in PIECES:
        raise NotFound("That page has no diff.")
    found = await PIECES[query.page](request.app.state.hub.context(Peer(), HUMAN), query)
    rest = urlencode(dict(request.query_params) | found.rest)
    return json_response({"html": _render("work/piece", {"piece": found, "rest": rest, "query": query})})
