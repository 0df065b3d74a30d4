"""Finds the mail that the bridge has pushed into a transcript, so that it can be forgotten or withdrawn there too."""

import re
from collections.abc import Container

from agent_bridge.clients.records import from_bridge
from agent_bridge.model.text import FORGOTTEN

# A message's heading, and every line up to the next heading: the bridge's own lines in it are not quoted.
_MAIL = re.compile(r"^m(\d{1,18}) from .*\n(?:(?!\nm\d+ from .*:$).*\n?)*", re.MULTILINE)


def without_mail(text: str, forgotten: Container[int]) -> str:
    if not from_bridge(text):
        return text
    return _MAIL.sub(lambda found: f"m{found[1]}: {FORGOTTEN}\n" if int(found[1]) in forgotten else found[0], text)


def mail_in(text: str) -> list[int]:
    """Return the numbers of the messages that the bridge delivered with this entry of a transcript."""
    return [int(found[1]) for found in _MAIL.finditer(text)] if from_bridge(text) else []
