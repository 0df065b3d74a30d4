"""`link.json`, and what can name a machine."""

import ipaddress
import re
from contextlib import suppress
from typing import Literal
from urllib.parse import urlsplit

import msgspec

from agent_bridge.model.errors import BadInput, Refused
from agent_bridge.model.refs import MACHINE

Allowance = Literal["transcripts", "spawn", "approvals"]
# The operations that can run on another machine, and what its owner must have allowed.
NEEDS: dict[str, Allowance] = {"read": "transcripts", "decide": "approvals"}


def is_machine_name(name: str) -> bool:
    return re.fullmatch(MACHINE, name) is not None


class Settings(msgspec.Struct):
    """`link.json`, which holds the secrets."""

    url: str
    machine: str
    password: str = ""
    creds: str = ""
    ca: str = ""
    cert: str = ""
    key: str = ""
    allow: list[Allowance] = []
    heartbeat: float = 5

    @property
    def encrypted(self) -> bool:
        return self.url.startswith("tls://") or bool(self.ca or self.cert)

    @property
    def server(self) -> str:
        """The address with no secret in it."""
        return f"{'tls' if self.encrypted else 'nats'}://{urlsplit(self.url).netloc.rpartition('@')[2]}"

    @property
    def loopback(self) -> bool:
        host = urlsplit(self.url).hostname or ""
        with suppress(ValueError):
            return ipaddress.ip_address(host).is_loopback
        return host == "localhost"

    def check(self) -> None:
        check_machine(self.machine)
        try:
            url = urlsplit(self.url)
            if url.scheme not in ("nats", "tls") or not url.hostname or url.port == 0 or url.path.strip("/"):
                raise ValueError
        except ValueError:
            raise BadInput("That is not a NATS address.", "It looks like tls://USER@HOST:4222.") from None
        if not (self.loopback or self.encrypted):
            raise Refused(
                f"A link to {url.hostname} must be encrypted.", "Use tls://, with --ca for your own authority."
            )
        if not (self.loopback or url.username or self.password or self.creds or self.cert):
            raise Refused(
                f"A link to {url.hostname} must be authenticated.", "Give a user and --password, --creds or --cert."
            )


def check_machine(name: str) -> None:
    if not is_machine_name(name):
        raise BadInput(f"{name[:60]!r} cannot name a machine.", "Use up to 32 small letters, digits and hyphens.")
