"""Running a command as a person does, in a terminal."""

import fcntl
import os
import pty
import re
import struct
import subprocess
import termios

from tests.rig.sandbox import BRIDGE

COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class Terminal:
    """A command that runs in a terminal of that width."""

    def __init__(self, team, *words, width=80):
        self.screen, side = pty.openpty()
        fcntl.ioctl(side, termios.TIOCSWINSZ, struct.pack("4H", 40, width, 0, 0))
        self.process = subprocess.Popen(
            [*BRIDGE, *words], stdout=side, stderr=side, env=team.sandbox.env, cwd=team.sandbox.project
        )
        os.close(side)
        self.seen = b""

    def read(self, wanted=None):
        """Return all that it has printed, once that holds `wanted`, or else once it has ended."""
        try:
            while not (wanted and wanted.encode() in self.seen) and (more := os.read(self.screen, 65_536)):
                self.seen += more
        except OSError:  # the other side has closed
            self.process.wait()
        return self.seen.decode().replace("\r\n", "\n")
