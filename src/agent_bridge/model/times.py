"""Times as people type them."""

import re
from datetime import datetime, timedelta

from agent_bridge.model.errors import BadInput

UNITS = {"m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}


def moment(text: str, now: float, end_of_day: bool = False) -> float:
    if not text:
        return 0
    if age := re.fullmatch(r"([0-9]{1,6}) ?([mhdw])", text):
        return now - int(age[1]) * UNITS[age[2]]
    try:
        at = (datetime.fromisoformat(text) + timedelta(days=end_of_day and len(text) <= 10)).timestamp()
    except (ValueError, OverflowError, OSError):
        raise BadInput(f"{text[:60]!r} is not a time.", "Write 2026-09-30, 2026-09-30T14:00, 12h or 7d.") from None
    return max(at, 1)
