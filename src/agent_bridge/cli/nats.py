"""The command that writes a NATS server's configuration."""

import os
from collections.abc import Sequence
from pathlib import Path

import click

from agent_bridge.machines.server import configuration
from agent_bridge.machines.settings import check_machine
from agent_bridge.model.errors import BadInput, Refused


@click.command("nats-config")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path, resolve_path=True))
@click.argument("machines", nargs=-1, required=True)
@click.option("--listen", default="127.0.0.1:4222", show_default=True, metavar="HOST:PORT")
@click.option("--cert", type=click.Path(exists=True, resolve_path=True), help="The server's TLS certificate.")
@click.option("--key", type=click.Path(exists=True, resolve_path=True), help="Its key.")
def nats_config(folder: Path, machines: Sequence[str], listen: str, cert: str | None, key: str | None) -> None:
    """Write a nats-server configuration in which each machine can publish only as itself.

    FOLDER gets nats.conf and a password file for each machine. The first machine named creates the stream.
    """
    for name in machines:
        check_machine(name)
    if bool(cert) != bool(key) or not (cert or listen.startswith(("127.", "localhost:", "[::1]"))):
        raise BadInput("A server that others can reach needs TLS.", "Give both --cert and --key.")
    if (folder / "nats.conf").exists():
        raise Refused(f"{folder / 'nats.conf'} already exists.", "To add a machine, copy an entry in it.")
    text, passwords = configuration(list(dict.fromkeys(machines)), listen, str(folder / "data"), cert or "", key or "")
    os.umask(0o077)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "nats.conf").write_text(text, "utf-8")
    for name, password in passwords.items():
        (folder / f"{name}.password").write_text(password + "\n", "utf-8")
    click.echo(f"Start the server with: nats-server -c {folder / 'nats.conf'}")
