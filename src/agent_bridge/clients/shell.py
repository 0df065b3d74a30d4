"""Turns an argv into one line, for clients that hand a hook's command to a shell."""

import re
import shlex
import sys
from collections.abc import Sequence


def posix_line(argv: Sequence[str]) -> str:
    return shlex.join(argv)


def powershell_line(argv: Sequence[str]) -> str:
    # Without `&` a quoted first word is only a string. PowerShell takes curly quotes for straight ones.
    return "& " + " ".join("'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'" for word in argv)


def cmd_line(argv: Sequence[str]) -> str:
    # Backslashes just before the closing quote would escape it. A Windows path cannot hold a double quote.
    return " ".join('"' + re.sub(r"\\+$", r"\g<0>\g<0>", word) + '"' for word in argv)


def shell_line(argv: Sequence[str], platform: str = sys.platform) -> str:
    """The line for that system's usual shell: PowerShell on Windows, a POSIX shell elsewhere."""
    return powershell_line(argv) if platform == "win32" else posix_line(argv)
