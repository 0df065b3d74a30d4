"""hcom, the quickest peer that keeps mail through a crash. Its agents run it as a command."""

import subprocess
import sys

from tests.rig.sandbox import REPOSITORY

VERSION = "0.7.31"
PEERS = REPOSITORY / ".peers"


def install(name="hcom", version=VERSION):
    """Install a peer from its package, apart from our own environment. Returns its program."""
    program = PEERS / "bin" / name
    if not program.exists():
        subprocess.run([sys.executable, "-m", "venv", PEERS], check=True)
        subprocess.run([PEERS / "bin" / "pip", "install", "-q", f"{name}=={version}"], check=True)
    return str(program)


class Hcom:
    def __init__(self, stage):
        self.stage, self.program = stage, install()
        # Without these two files every command starts a check for updates.
        flags = stage.sandbox.home / ".hcom" / ".tmp" / "flags"
        flags.mkdir(parents=True, exist_ok=True)
        for name in ("update_check", "update_check.attempt"):
            (flags / name).touch()
        assert VERSION.encode() in self("--version")

    def __call__(self, *arguments, **options):
        return self.stage.spawn(self.program, *arguments, **options)

    def join(self, *names):
        for name in names:
            self("start", "--as", name)

    def send(self, sender, to, text):
        assert to.encode() in self("send", f"@{to}", "--name", sender, "--json", "--", text)

    def start(self, *arguments):
        sandbox = self.stage.sandbox
        return subprocess.Popen(
            [self.program, *arguments], env=sandbox.env, cwd=sandbox.project, stdout=subprocess.PIPE
        )

    def listen(self, name, seconds=30):
        """A process that prints the next mail."""
        return self.start("listen", str(seconds), "--name", name, "--json")
