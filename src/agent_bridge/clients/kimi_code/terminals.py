"""The terminals of ACP: commands that an agent asks us to run for it. The job's runner ends those that are left."""

import asyncio
from contextlib import suppress

import psutil

from agent_bridge.clients.driver import Json

MOST_OUTPUT = 4 << 20


class Terminal:
    def __init__(self, process: asyncio.subprocess.Process, room: int) -> None:
        self._process, self._room = process, room
        self._output, self._truncated = b"", False
        self._reading = asyncio.create_task(self._read())

    @classmethod
    async def start(cls, request: Json, env: dict[str, str], folder: str) -> "Terminal":
        process = await asyncio.create_subprocess_exec(
            request["command"],
            *request.get("args", []),
            cwd=request.get("cwd") or folder,
            env=env | {each["name"]: each["value"] for each in request.get("env", [])},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        return cls(process, min(request.get("outputByteLimit") or MOST_OUTPUT, MOST_OUTPUT))

    async def _read(self) -> None:
        assert self._process.stdout
        while data := await self._process.stdout.read(1 << 16):
            self._truncated |= len(self._output) + len(data) > self._room
            self._output = (self._output + data)[-self._room :]

    def output(self) -> Json:
        return {"output": self._output.decode(errors="replace"), "truncated": self._truncated}

    async def wait(self) -> Json:
        # A process that the command left running may hold the pipe open, and `wait()` would wait for that too.
        while self._process.returncode is None and not self._reading.done():
            await asyncio.wait([self._reading], timeout=0.2)
        status = self._process.returncode if self._process.returncode is not None else await self._process.wait()
        await asyncio.wait([self._reading], timeout=0.2)
        return {"exitCode": status} if status >= 0 else {"signal": str(-status)}

    def kill(self) -> None:
        with suppress(psutil.Error):
            if self._process.returncode is None:
                shell = psutil.Process(self._process.pid)
                for process in [*shell.children(recursive=True), shell]:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
