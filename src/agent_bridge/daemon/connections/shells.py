"""Who is behind a command or a Python call: a script by name, the agent whose shell it is, or the human.

Variables leak to everything that a session starts, so they count only beside a client among the caller's ancestors.
A caller below any client that has a session is that session, or is refused. It is never the human.
"""

import os
from collections import defaultdict
from typing import cast

from agent_bridge.daemon.connections.base import Connection
from agent_bridge.daemon.hub import Hub
from agent_bridge.model.errors import Forbidden
from agent_bridge.model.process import NO_PROCESS, Process
from agent_bridge.model.sessions import Claim, Session
from agent_bridge.store import sessions
from agent_bridge.system import processes


def claim(connection: Connection, name: str) -> Claim | None:
    """None is the human."""
    hub = connection.hub
    if hub.job_of(connection):  # dispatch takes it for that job, whatever it claims
        return Claim("job", NO_PROCESS, connection.folder)
    if name:
        return Claim("script", NO_PROCESS, connection.folder, name=name)
    if agent := _agent(connection):
        return agent
    for adapter in hub.adapters.values():
        if adapter.shell_variable in connection.env:
            raise Forbidden(
                f"This shell has {adapter.shell_variable} from a {adapter.name} session, but is not that session's.",
                "Unset the variable to act as the human, or use --as NAME.",
            )
    return None


def _agent(connection: Connection) -> Claim | None:
    """Return the session of the nearest client above the caller."""
    hub = connection.hub
    marked = [adapter for adapter in hub.adapters.values() if adapter.shell_variable in connection.env]
    clients = _clients(hub)
    if not (clients or marked):
        return None
    pids = {pid for pid, _ in clients}
    for ancestor in processes.ancestors(connection.pid)[1:]:
        process = processes.identity(ancestor.pid) if ancestor.pid in pids else NO_PROCESS
        here = [sessions.get(hub.store.tx, id) for id in clients.get(process, ())]
        program = processes.program(ancestor)
        for adapter in hub.adapters.values():
            shown = any(each.client == adapter.name and each.process == process for each in here)
            is_client, native_id = program in adapter.programs, connection.env.get(adapter.shell_variable, "")
            if (adapter in marked and (shown or is_client)) or (shown and is_client):
                if not (native_id or adapter.windowed):
                    raise _unnamed(adapter.name)
                process = processes.identity(ancestor.pid)
                return adapter.claim_of(process, connection.folder, native_id, inherited=True)
        if here:
            return _only_session(connection, here, program)
    return None


def _clients(hub: Hub) -> dict[Process, set[int]]:
    """Map each client's process to its live sessions.

    It reads the store, because a command can reach a new daemon before its client's shim has connected again.
    """
    found: defaultdict[Process, set[int]] = defaultdict(set)
    for id, pid, started in sessions.live_processes(hub.store.tx):
        if pid != os.getpid():  # a session over HTTP lasts as long as the daemon, so it is stored with our process
            found[processes.client_of((pid, started))].add(id)
    for client, connections in hub.peers.grouped("mcp", "over http", lambda peer: peer.http_client).items():
        for each in connections:
            if client != NO_PROCESS and each.sessions:
                found[cast(Process, client)] |= each.sessions
    return found


def _only_session(connection: Connection, here: list[Session], program: str) -> Claim:
    """Nothing in the shell names a session, so only a client that has just one can be answered for."""
    session = here[0]
    adapter = connection.hub.adapter_of(session)
    if len(here) > 1 or (adapter is not connection.hub.generic and not adapter.windowed):
        raise _unnamed(program)
    if not session.live:  # one with a name in its HTTP address
        return Claim(session.client, NO_PROCESS, name=session.name)
    if session.pid == os.getpid():
        return Claim(session.client, session.process, native_id=session.native_id)
    return Claim(session.client, session.process, connection.folder, windowed=True, inherited=True)


def _unnamed(program: str) -> Forbidden:
    return Forbidden(
        f"This runs under {program}, in a session that it does not name.",
        "Use the MCP tools or --as NAME. To act as the human, use a terminal of your own.",
    )
