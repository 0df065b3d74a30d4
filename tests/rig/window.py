"""An interactive client in a terminal, on a tmux server that belongs to one sandbox."""

import contextlib
import re
import time

import psutil

from tests.rig.sandbox import kill, need, until


class Window:
    def __init__(self, client, command, cwd, env):
        self.client, self.cwd = client, cwd
        self.session = None  # the client's id for the conversation, known after `turn`
        variables = [f"{name}={value}" for name, value in (client.sandbox.env | env).items()]
        self.pane, pid = self.tmux(
            *("start-server", ";", "set", "-g", "remain-on-exit", "on", ";", "set", "-s", "escape-time", "0", ";"),
            *("new-session", "-d", "-x", "160", "-y", "50", "-c", cwd, "-P", "-F", "#{pane_id} #{pane_pid}"),
            *("env", *variables, *command),
        ).split()
        self.process = psutil.Process(int(pid))

    def tmux(self, *arguments):
        sandbox = self.client.sandbox
        return sandbox.run(need("tmux"), "-u", "-S", sandbox.root / "tmux", "-f", "/dev/null", *arguments).stdout

    def screen(self, earlier=0):
        """What the window shows, below that many of the lines that have scrolled away."""
        return self.tmux("capture-pane", "-p", "-J", "-S", -earlier, "-t", self.pane)

    def _filled_lines(self):
        return "\n".join(line.rstrip() for line in self.screen().splitlines() if re.search(r"[A-Za-z0-9]", line))

    def until(self, check, what, timeout=60):
        return until(check, lambda: f"{what}. The screen:\n{self._filled_lines()}", timeout)

    def wait_for(self, text, timeout=60):
        """Wait until the screen shows a string, or matches a compiled expression."""
        pattern = text if isinstance(text, re.Pattern) else re.compile(re.escape(text))
        return self.until(lambda: pattern.search(self.screen()), repr(text), timeout)

    def keys(self, *names):
        """Press keys by their tmux names, such as Enter or C-u."""
        self.tmux("send-keys", "-t", self.pane, *names)

    def press_until(self, key, check):
        """For dialogs, which ignore keys in their first moments."""
        for _ in range(20):
            self.keys(key)
            with contextlib.suppress(TimeoutError):
                return until(check, timeout=1.5)
        return self.until(check, f"{key} to take effect", timeout=0)

    def draft(self):
        """The first line of the input box."""
        lines = re.findall(self.client.input_line, self.screen(), re.MULTILINE)
        return lines[-1].strip() if lines else ""

    def type(self, text):
        """Type one line and leave it unsent."""
        self.keys("-l", "--", text)
        self.until(lambda: text[:100].strip() in self.draft(), f"the draft {text!r}")

    def submit(self, text):
        """Send the draft, which holds `text`."""
        pressed, looks_gone = 0, 0

        def sent():
            nonlocal pressed, looks_gone
            present = text[:100].strip() in self.draft()
            # A client that is still loading ignores Enter, and a redraw hides the draft for a moment.
            if not pressed or (present and time.monotonic() > pressed + 2):
                self.keys("Enter")
                pressed = time.monotonic()
            looks_gone = 0 if present else looks_gone + 1
            return looks_gone > 2

        time.sleep(0.2)  # clients take an Enter close behind other keys as part of a paste
        self.until(sent, f"{text!r} to be sent")

    def prompt(self, text):
        """Type and send a prompt or a slash command."""
        self.type(text)
        self.submit(text)

    def turn(self, text, *steps):
        """Prompt, have the model take `steps`, and wait for the turn's end. Returns its last request."""
        return self.client.turn(self, text, steps)

    def wait_idle(self):
        self.until(lambda: not re.search(self.client.busy, self.screen()), "the turn to end")

    def escape(self):
        """Interrupt the turn."""
        for _ in range(self.client.escapes):
            self.keys("Escape")
            time.sleep(0.2)  # or the terminal reads it and the next key as one Alt chord
        self.wait_idle()

    def clear(self):
        """Start a new conversation in this window."""
        self.client.clear(self)
        self.session = None

    def compact(self):
        self.client.compact(self)

    def kill(self):
        """End the client with no chance to clean up. What it started is left to notice by itself."""
        with contextlib.suppress(psutil.NoSuchProcess):
            for process in (*filter(self.client.is_relaunch, self.process.children()), self.process):
                kill(process)
