"""Another installation of the bridge: a copy of this one, with its own version and perhaps a fault."""

import shutil
import sys
import tempfile
from pathlib import Path

from agent_bridge.version import VERSION
from agent_bridge.wire.home import BOOT, PACKAGE_ROOT


class Release:
    def __init__(self, team, version=VERSION, changes=None):
        self.team, self.root = team, Path(tempfile.mkdtemp(dir=team.sandbox.root))
        shutil.copytree(Path(PACKAGE_ROOT, "agent_bridge"), self.root / "agent_bridge")
        self.append("version.py", f'VERSION = "{version}"\n')
        for path, code in (changes or {}).items():
            self.append(path, code)

    def append(self, path, code):
        with (self.root / "agent_bridge" / path).open("a", encoding="utf-8") as file:
            file.write(code)

    def command(self, *arguments):
        return [sys.executable, "-I", "-c", BOOT, str(self.root), *arguments]

    def run(self, *arguments, **options):
        command = [*self.team.own_terminal(), *self.command(*arguments)]
        return self.team.sandbox.run(*command, env=self.team.env, **options)

    def mcp(self, name):
        return self.team.mcp(command=self.command("mcp", "--name", name))
