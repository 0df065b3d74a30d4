"""Keeps forgotten mail out of the index where the bridge had pushed it into a session's transcript."""

import re
from collections.abc import Container

from agent_bridge.clients.records import from_bridge
from agent_bridge.model.text import FORGOTTEN

# A message's heading, and every line up to the next heading: the bridge's own lines in it are not quoted.
_MAIL = re.compile(r"^m(\d+) from .*\n(?:(?!\nm\d+ from .*:$).*\n?)*", re.MULTILINE)


def without_mail(text: str, forgotten: Container[int]) -> str:
    if not from_bridge(text):
        return text
    return _MAIL.sub(lambda found: f"m{found[1]}: {FORGOTTEN}\n" if int(found[1]) in forgotten else found[0], text)
