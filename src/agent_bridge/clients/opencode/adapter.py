"""opencode: one process runs many sessions, and our plugin in it says which is calling and what each does.

The plugin speaks in our own events. To wake a session we ring the plugin, which knows whether a turn is running, and
asks for a fixed notice if none is. Mail itself goes on the end of a tool's result.
"""

import time
from contextlib import suppress
from functools import partial

import msgspec
import psutil

from agent_bridge.clients.adapter import Adapter, Connection, Json, Route
from agent_bridge.model import limits
from agent_bridge.model.events import Answer, Event, HookOutput
from agent_bridge.model.process import Process
from agent_bridge.model.sessions import Claim, Session

STAMP = "_session"  # `ROOT`, or `ROOT/CHILD` from a subagent
WAKES = "AGENT_BRIDGE_WAKES"  # set for the relay of a process that can start turns


class Opencode(Adapter):
    name = prefix = "opencode"
    mcp_names = programs = ("opencode",)
    shell_variable = "OPENCODE_SESSION_ID"
    variables = (WAKES,)
    max_wait = 55  # a server that the plugin did not add gets a minute
    cancels_finished_calls = True

    def claim(self, connection: Connection, meta: Json, arguments: Json) -> Claim | None:
        root, _, child = str(arguments.pop(STAMP, "")).partition("/")
        return self.claim_of(connection.client_process, connection.folder, root, subagent=bool(child)) if root else None

    def claim_of(
        self, process: Process, folder: str, native_id: str, inherited: bool = False, subagent: bool = False
    ) -> Claim:
        """With no id it is the home screen, which only its process identifies."""
        claim = super().claim_of(process, folder, native_id, inherited, subagent)
        return msgspec.structs.replace(claim, windowed=not native_id)

    def event(self, payload: Json, name: str) -> Event | None:
        if "retries_at" in payload:
            return _retry(msgspec.convert(payload, Event), payload["retries_at"] / 1000, payload["needs_action"])
        if "launched" not in payload:
            return msgspec.convert(payload, Event)
        # The plugin runs in a worker, from which the command line is hidden.
        for connection in self.host.connections_of(None, "relay"):
            if connection.client_process[0] == payload["launched"]:
                with suppress(psutil.Error):
                    argv = psutil.Process(payload["launched"]).cmdline()[1:]
                    connection.note(
                        msgspec.json.encode({"argv": [word.encode(errors="replace").decode() for word in argv]})
                    )
        return None

    def output(self, event: Event, answer: Answer) -> HookOutput:
        return HookOutput(msgspec.json.encode(answer).decode())

    def route(self, session: Session) -> Route | None:
        # A server has one plugin for each folder.
        connections = [
            connection for connection in self.host.connections_of(session.process, "relay") if WAKES in connection.env
        ]
        connections.sort(
            key=lambda connection: (session.id not in connection.sessions, connection.folder != session.folder)
        )
        return Route(partial(_ring, connections[0], session.native_id), asks_first=True) if connections else None


def _retry(event: Event, retries_at: float, needs_action: bool) -> Event | None:
    """opencode sits out a usage limit, for hours if need be, and the turn never ends. Other retries are no news."""
    now = time.time()
    event.limit = limits.recognise(event.text, now)
    if retries_at - now > limits.BRIEF:
        event.limit = limits.Limit(event.text, retries_at)
    elif needs_action and not event.limit:
        event.limit = limits.Limit(event.text)
    return event if event.limit else None


async def _ring(connection: Connection, native_id: str, _: str) -> None:
    connection.note(msgspec.json.encode({"ring": native_id}))


ADAPTER = Opencode
