"""Subcommands. The daemon has the parser loaded already, which spares each one most of its start-up."""

import asyncio
import io
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from agent_bridge.daemon import dispatch
from agent_bridge.daemon.connections import shells
from agent_bridge.daemon.connections.base import Answer, Connection, reply_kind
from agent_bridge.daemon.connections.one_shots import pack, unpack
from agent_bridge.daemon.connections.peers import Request
from agent_bridge.daemon.dispatch import FAILED, Reply, refusal
from agent_bridge.model import hints, long_json
from agent_bridge.model.errors import BridgeError, by_code
from agent_bridge.model.events import HookOutput
from agent_bridge.model.text import duration, joined, printable
from agent_bridge.oneshot import AGAIN
from agent_bridge.wire import frames

if TYPE_CHECKING:
    from agent_bridge.cli.derived import Parsed

CLEAR_LINE = "\r\x1b[K"


class CommandConnection(Connection):
    failed = pack(HookOutput(stderr=f"Error: {FAILED}\n", status=1))
    _news = ""  # the latest word of a long call's progress
    _line_is_used = False

    def progress(self, text: str) -> None:
        """Show the text in place of the last. One that ends its line stays on the screen."""
        self._news = "" if text.endswith("\n") else text
        self._show(text)

    def _show(self, text: str) -> None:
        if self.facts.get("progress") and (text or self._line_is_used):
            self._line_is_used = bool(text) and not text.endswith("\n")
            self.note(f"{CLEAR_LINE}{printable(text)}".encode())

    @contextmanager
    def _showing_progress(self, call: "Parsed") -> Iterator[None]:
        async def count_seconds() -> None:
            for seconds in itertools.count(1):
                await asyncio.sleep(1)
                self._show(joined(" ", self._news or "Waiting", f"({duration(seconds)})"))

        counting = None
        if call.op.name == "watch":
            self._show("Following the mail. Ctrl-C stops.")
        elif self.facts.get("progress"):
            counting = asyncio.create_task(count_seconds())
        try:
            yield
        finally:
            if counting:
                counting.cancel()
            self._show("")

    async def answer(self, kind: bytes, number: int, payload: bytes) -> Answer:
        from agent_bridge.cli import derived

        call, replies = None, list[Reply[Any]]()
        with hints.reading(hints.COMMANDS):
            try:
                call = derived.parse(*unpack(payload))
                claim = shells.claim(self, call.name)
                with self._showing_progress(call):
                    for step, arguments in enumerate([call.arguments, *call.repeats]):
                        request = Request(self, claim, number, kind == frames.REPLAY, step)
                        replies.append(await dispatch.call(self.hub, call.op, arguments, request))
            except BridgeError as error:
                replies.append(refusal(error))
            return reply_kind(any(each.confirm for each in replies)), await self._output(replies, call)

    async def _output(self, replies: list[Reply[Any]], call: "Parsed | None") -> bytes:
        """Return the same form as `pack`. Other calls are served between the pieces of a long text."""
        errors = [each.error for each in replies if each.error]
        status = by_code(errors[0].code).exit_status if errors else 0
        if getattr(result := replies[0].result, "again", False):
            status = AGAIN
            if not getattr(result, "messages", None):
                return pack(HookOutput(status=status))
        output = io.BytesIO()
        output.write(b"%c" % status)
        for reply in replies:
            start = output.tell()
            for count, piece in enumerate(await self._pieces(reply, call)):
                if count > 1:
                    await asyncio.sleep(0)
                output.write(piece.encode())
            if output.tell() > start:
                output.write(b"\n")
        output.write(b"\0" + printable("".join(f"Error: {each.message}\n" for each in errors)).encode())
        return output.getvalue()

    async def _pieces(self, reply: Reply[Any], call: "Parsed | None") -> Iterator[str]:
        from agent_bridge.cli import derived

        if call and call.json:
            return (printable(piece.decode()) for piece in long_json.pieces(reply.json_form()))
        has_colour = bool(self.facts.get("colour"))
        if call and (width := self.facts.get("width")) and not reply.urgent:
            drawn = await asyncio.to_thread(_draw, reply.result, call.arguments, int(width), has_colour)
            if drawn is not None:
                return iter([drawn])
        pieces = reply.result.render_in_pieces() if reply.result else iter(())
        head = printable(joined("\n\n", reply.banner(), next(pieces, "")))
        # The rest is quoted, and quotes get no colour.
        return itertools.chain([derived.colour(head) if has_colour else head], map(printable, pieces))


def _draw(result: object, arguments: dict[str, Any], width: int, has_colour: bool) -> str | None:
    """This runs in a thread, because loading `rich` and laying out a table would hold up other calls."""
    from agent_bridge.cli import terminal

    return terminal.draw(result, arguments, width, has_colour)
