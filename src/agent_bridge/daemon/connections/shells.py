"""Who is behind a command or a Python call: a script by name, the agent whose shell it is, or the human.

Variables leak to everything that a session starts, so they count only beside a client among the caller's ancestors.
"""

from agent_bridge.daemon.connections.base import Connection
from agent_bridge.model.errors import Forbidden
from agent_bridge.model.process import NO_PROCESS
from agent_bridge.model.sessions import Claim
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
    hub, tx = connection.hub, connection.hub.store.tx
    marked = [adapter for adapter in hub.adapters.values() if adapter.shell_variable in connection.env]
    pids = sessions.agent_pids(tx)
    for ancestor in processes.ancestors(connection.pid)[1:] if pids or marked else []:
        here = sessions.in_process(tx, processes.identity(ancestor.pid)) if ancestor.pid in pids else []
        program = processes.program(ancestor)
        for adapter in hub.adapters.values():
            shown = [each for each in here if each.client == adapter.name and each.kind == "agent"]
            is_client, native_id = program in adapter.programs, connection.env.get(adapter.shell_variable, "")
            if (adapter in marked and (shown or is_client)) or (shown and is_client):
                if not (native_id or adapter.windowed):
                    raise Forbidden(
                        f"This runs under {adapter.name}, in a session that it does not name.", "Use --as NAME."
                    )
                process = processes.identity(ancestor.pid)
                return adapter.claim_of(process, connection.folder, native_id, inherited=True)
    return None
