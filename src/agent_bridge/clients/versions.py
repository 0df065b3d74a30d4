"""Compares a client's version with the one that the tests run against, for `doctor`."""

import re
import subprocess
import tomllib
from pathlib import Path

from agent_bridge.clients.probe import ask
from agent_bridge.clients.target import Finding

TESTED = {
    client: release["version"]
    for client, release in tomllib.loads(Path(__file__).with_name("tested.toml").read_text("utf-8")).items()
}
# A line that holds the version, after a product's name at most. A warning that names another version has more words.
_VERSION = re.compile(r"^(?:[\w-]+ ){0,3}v?(\d+\.\d+\.\d+)(-[\w.]*\w)?\.?(?: \(.*\))?\s*$", re.MULTILINE)


def check_version(client: str, program: str) -> Finding:
    """A difference is no fault, since most releases work. It is the first thing to suspect when one does not."""
    tested = TESTED[client]
    try:
        found = _VERSION.search(ask(program, "--version"))
    except (OSError, subprocess.TimeoutExpired):
        found = None
    if not found:
        return Finding("version", f"`{Path(program).name} --version` gave none. We tested {tested}.", notable=True)
    version = found[1] + (found[2] or "")
    if version == tested:
        return Finding("version", f"{version}, which we tested.")
    # A preview, such as 1.2.0-beta.1, comes before the release with its numbers.
    if _numbers(found[1]) > _numbers(tested):
        advice = "If mail or wakes fail, look for a newer agent-bridge."
        return Finding("version", f"{version} is newer than any that we tested ({tested}). {advice}", notable=True)
    advice = "If mail or wakes fail, update the client."
    return Finding("version", f"{version} is older than any that we tested ({tested}). {advice}", notable=True)


def _numbers(version: str) -> list[int]:
    return [int(number) for number in version.split(".")]
