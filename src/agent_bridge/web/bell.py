"""The bell: a sound and a desktop notification for urgent mail, and for the human's questions and approvals.

It says who is calling and never what was written, since every user of a machine can read a command line.
"""

import asyncio
import logging
import shutil
import subprocess
import sys
from contextlib import suppress

from agent_bridge.core import bell
from agent_bridge.kernel import events
from agent_bridge.kernel.context import Context, Runtime, Service
from agent_bridge.model.mail import Message
from agent_bridge.model.sessions import BRIDGE, HUMAN

log = logging.getLogger(__name__)

TITLE = "agent-bridge"
QUIET = 15.0  # seconds after a ring; what comes meanwhile shares the next


def _commands(text: str) -> list[list[str]]:
    """`text` is made of our own words and names, which have no quote or markup in them."""
    if sys.platform == "darwin":
        show = f'display notification (item 1 of argv) with title "{TITLE}" sound name "Glass"'
        return [["osascript", "-e", "on run argv", "-e", show, "-e", "end run", text]]
    if sys.platform == "win32":
        show = (
            "Add-Type -A System.Windows.Forms; $n = New-Object Windows.Forms.NotifyIcon -P @{Visible = $true; "
            f"Icon = [Drawing.SystemIcons]::Information}}; $n.ShowBalloonTip(5000, '{TITLE}', "
            "'A session needs you.', 'Info'); Start-Sleep 6; $n.Dispose()"
        )
        return [["powershell", "-NoProfile", "-Command", show]]
    return [
        ["notify-send", f"--app-name={TITLE}", "--", TITLE, text],
        ["canberra-gtk-play", "--id=message-new-instant"],
    ]


class Bell(Service):
    def __init__(self, hub: Runtime) -> None:
        super().__init__(hub)
        self.last: tuple[int, str] = (0, "")  # the message that it last rang for, and what it said
        self._hung = False
        self._held: list[tuple[int, str]] = []
        self._quiet: asyncio.TimerHandle | None = None

    async def start(self) -> None:
        self._hung = True

    async def close(self) -> None:
        self._hung = False

    @property
    def on(self) -> bool:
        return self._hung and bell.is_on(self.hub)

    def ring(self, message: int, text: str) -> None:
        self._held.append((message, text))
        if not self._quiet:
            self._sound()

    def _sound(self) -> None:
        held, self._held, self._quiet = self._held, [], None
        if not held or not self.on:
            return
        message, text = held[-1]
        self.last = message, text if len(held) == 1 else f"{text}, and {len(held) - 1} more came"
        self._quiet = asyncio.get_running_loop().call_later(QUIET, self._sound)
        for command in _commands(self.last[1]):
            if shutil.which(command[0]):
                self.hub.spawn(asyncio.to_thread(_run, command))


def _run(command: list[str]) -> None:
    with suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=10)
        if done.returncode:
            log.info("%s could not ring: %r", command[0], done.stderr[-200:])


def on_posted(ctx: Context, event: events.Posted) -> None:
    message, readers = event.message, event.readers
    mine = any(reader.id == HUMAN for reader in readers)
    # Urgent mail between agents rings too: it means that something has gone wrong.
    if mine or (message.priority == "urgent" and message.sender not in (HUMAN, BRIDGE)):
        ctx.after_commit.append(lambda: _consider(ctx, message))


def _consider(ctx: Context, message: Message) -> None:
    if text := bell.announcement(ctx, message):
        ctx.hub.service(Bell).ring(message.id, text)
