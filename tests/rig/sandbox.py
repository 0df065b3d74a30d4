"""A scratch machine for one test: its own home, variables, repository and processes."""

import contextlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
CLIENT_PROGRAMS = REPOSITORY / os.environ.get("PYTEST_CLIENTS", ".clients") / "node_modules" / ".bin"
PINNED = ("claude", "codex", "opencode", "gemini", "copilot", "kimi", "qwen", "conformance")
NEED_NEW_NODE = ("kimi", "qwen")  # these run on the Node that scripts/test gets from npm
WINDOWS = sys.platform == "win32"
INHERITED = ("SYSTEMROOT", "SYSTEMDRIVE", "COMSPEC", "PATHEXT", "WINDIR")
# Runs this checkout, whichever one the virtual environment was installed from.
BRIDGE = [
    sys.executable,
    "-c",
    f"import sys;sys.path[:0]=[{str(REPOSITORY / 'src')!r}];from agent_bridge.entry import main;main()",
]


def need(program):
    """The path of a pinned client or a system program. Without it the test is skipped, or fails when CI is set."""
    pinned = program in PINNED
    found = shutil.which(program, path=str(CLIENT_PROGRAMS) if pinned else None)
    if found:
        return found
    reason = f"{program} is not installed" + (" in .clients: install Node, then run scripts/test" if pinned else "")
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def until(check, what="the condition", timeout=30):
    """The first true value of `check()`. `what` names it in the failure, and may be a function."""
    began = time.monotonic()
    while not (value := check()):
        if (waited := time.monotonic() - began) > timeout:
            raise TimeoutError(f"Waited {timeout} s for {what() if callable(what) else what}")
        time.sleep(min(0.03 + waited / 10, 0.2))  # a look can start a process, and so slow down what it waits for
    return value


class Sandbox:
    """Leave `root` out to get a folder short enough for Unix sockets (104 bytes), which `close` removes."""

    def __init__(self, root=None):
        self._owns_root = root is None
        self.root = Path(root or tempfile.mkdtemp(prefix="ab", dir=None if WINDOWS else "/tmp")).resolve()
        self.home, self.bin, self.tmp = (self.root / name for name in ("home", "bin", "tmp"))
        for folder in (self.home, self.bin, self.tmp):
            folder.mkdir(parents=True, exist_ok=True)
        git = need("git")
        self.env = {
            **{name: os.environ[name] for name in INHERITED if name in os.environ},
            **dict.fromkeys(("HOME", "USERPROFILE"), str(self.home)),
            **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(self.tmp)),
            **dict.fromkeys(("USER", "LOGNAME", "USERNAME"), "tester"),
            "PATH": os.pathsep.join([str(self.bin), os.path.dirname(git) if WINDOWS else "/usr/bin:/bin"]),
            "LANG": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
            "TERM": "xterm-256color",
            "SHELL": "/bin/bash",
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        if not WINDOWS:
            self.expose("git")
            self.script("agent-bridge", f'exec {shlex.join(BRIDGE)} "$@"')
        (self.home / ".gitconfig").write_text("[user]\nname = Tester\nemail = tester@example.com\n")
        self.project = self.repository("project")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def script(self, name, body):
        """Put a shell script on the sandbox's PATH."""
        path = self.bin / name
        path.unlink(missing_ok=True)
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)
        return path

    def expose(self, program):
        """Put a program that `need` finds on the sandbox's PATH, which has no client to begin with."""
        link = self.bin / program
        if program in NEED_NEW_NODE:
            self.script(program, f'exec {shlex.join([str(CLIENT_PROGRAMS / "node"), need(program)])} "$@"')
        elif not link.exists():
            link.symlink_to(need(program))
        return link

    def repository(self, name):
        """A new git repository with one commit on `main`."""
        folder = self.root / name
        folder.mkdir(parents=True)
        (folder / "README.md").write_text(f"# {name}\n")
        for arguments in (["init", "-q", "-b", "main"], ["add", "."], ["commit", "-q", "-m", "Start"]):
            self.run(need("git"), *arguments, cwd=folder)
        return folder

    def run(self, *command, cwd=None, env=None, input="", check=True, timeout=60):
        """Run a command in the project, with `env` added to the sandbox's variables."""
        done = subprocess.run(
            [str(part) for part in command],
            cwd=cwd or self.project,
            env=self.env | (env or {}),
            input=input,
            capture_output=True,
            encoding="utf-8",
            timeout=timeout,
        )
        assert not (check and done.returncode), f"{command} exited {done.returncode}:\n{done.stdout}{done.stderr}"
        return done

    def bridge(self, *arguments, **options):
        """Run `agent-bridge ARGUMENTS`."""
        return self.run(*BRIDGE, *arguments, **options)

    def processes(self):
        """Every live process that has this sandbox's home, however it was detached."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                if process.pid != os.getpid() and process.environ().get("HOME") == str(self.home):
                    found.append(process)
        return found

    def close(self):
        # A dying client or shim may start one more daemon, so look again until nothing is left.
        until(lambda: not [kill(process) for process in self.processes()], "the sandbox's processes to end")
        if self._owns_root:
            shutil.rmtree(self.root, ignore_errors=True)


def kill(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        process.kill()
