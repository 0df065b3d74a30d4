"""The clients that a job can run in: those with a folder here, and the ACP agents that config.toml adds."""

import re

from agent_bridge import clients
from agent_bridge.clients.acp_agent import AcpAgent, cannot_only_read
from agent_bridge.clients.driver import Driver
from agent_bridge.config import Config
from agent_bridge.model.errors import BadInput, Refused
from agent_bridge.model.sessions import Access


def job_clients(config: Config) -> list[str]:
    return list(dict.fromkeys([*clients.CLIENTS, *config.agents]))


def named(config: Config, typed: str) -> str:
    """Return our name for the client that someone has typed. An agent in config.toml keeps its own name."""
    name = typed.lower()
    return name if name in config.agents else clients.NICKNAMES.get(name, name)


def driver_for(client: str) -> type[Driver]:
    if client not in clients.CLIENTS:
        return AcpAgent
    driver: type[Driver] = clients.parts("launch", (client,))[client].DRIVER
    return driver


def check_choices(client: str, **chosen: str) -> None:
    """Refuse an `effort` or a `profile` that the client cannot take."""
    for what, value in chosen.items():
        if value and what not in driver_for(client).choices:
            raise BadInput(f"A {client} job has no choice of {what}.", f"Leave `{what}` out.")
        if value and not re.fullmatch(r"\w[\w.: -]*", value):
            raise BadInput(f"{value[:60]!r} is no {what}'s name.", f"Leave `{what}` out for the client's default.")


def check_job(config: Config, client: str, access: Access) -> None:
    """Refuse a job that could not start, or that could not be held to its access."""
    if client not in job_clients(config):
        raise BadInput(
            f"No client is called {client[:60]!r}.",
            f"Use one of: {', '.join(job_clients(config))}. "
            "The human can add an ACP agent under [agents] in config.toml.",
        )
    if client not in config.agents:
        return
    if client in clients.CLIENTS:
        raise BadInput(f"[agents] in config.toml names {client}, which is built in.", "Give that agent another name.")
    if access == "read":
        raise Refused(cannot_only_read(client), "Use ask or edit access, or a built-in client.")
