"""A job over the Agent Client Protocol. A client's subclass says how it is started and how access is enforced."""

import asyncio
import re
from collections import defaultdict
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, ClassVar

from agent_bridge.clients import SERVER
from agent_bridge.clients.driver import ClientFailed, Driver, Host, Json, ask_for, denial, diff
from agent_bridge.model.jobs import AskKind, Plan
from agent_bridge.model.text import one_line

if TYPE_CHECKING:
    from acp.connection import Connection

KINDS: dict[str, AskKind] = {"execute": "command", "edit": "edit", "delete": "edit", "move": "edit", "read": "read"}
_LIMIT = re.compile(r"\b429\b|quota|(usage|rate).limit", re.I)


class _Transport:
    """The library's own would answer stray output, and pass on text that cannot be stored."""

    def __init__(self, driver: Driver) -> None:
        self._write, self._messages = driver.write, driver.messages()

    async def send(self, message: Json) -> None:
        self._write(message)

    async def receive(self) -> Json | None:
        return await anext(self._messages, None)

    async def close(self) -> None:
        pass


class AcpDriver(Driver):
    choices: ClassVar[tuple[str, ...]] = ("effort",)
    exact_kinds: ClassVar[tuple[AskKind, ...]] = ()  # its requests of these kinds show all that the call would do
    queues_prompts: ClassVar[bool] = True  # it takes a prompt during a turn; else that turn is cancelled first

    def __init__(self, host: Host, plan: Plan) -> None:
        super().__init__(host, plan)
        self.session = plan.resume
        self.capabilities: Json = {}  # what we offer to do for the agent
        self.opened: Json = {}  # the agent's answer when the conversation began: its modes and options
        self._connection: Connection
        self._turn = asyncio.Lock()
        self._prompts = 0
        self._opening = ""  # the text that began the turn, until there is a sign that it was read
        self._words: list[str] = []  # since its last call
        self._message: str | None = None
        self._denials: list[str] = []
        self._calls: defaultdict[str, asyncio.Future[Json]] = defaultdict(asyncio.Future)  # as each began

    async def open(self) -> str:
        # The library takes half a second to load, which the client spends starting.
        from acp import PROTOCOL_VERSION
        from acp.connection import Connection

        self._connection = Connection(self._handle, _Transport(self))
        await self.call("initialize", protocolVersion=PROTOCOL_VERSION, clientCapabilities=self.capabilities)
        server = {"name": SERVER, "command": self.server[0], "args": self.server[1:], "env": []}
        place: Json = {"cwd": self.folder, "mcpServers": [server]}
        if self.session:
            self.opened = await self.call("session/load", sessionId=self.session, **place)
        elif self.plan.fork:
            self.session = await self.fork(place)
        else:
            self.opened = await self.call("session/new", **place)
            self.session = self.opened["sessionId"]
        await self.restrict()
        if self.plan.effort:
            await self.choose("effort", "thought_level", self.plan.effort)
        return self.session

    async def fork(self, place: Json) -> str:
        self.opened = await self.call("session/fork", sessionId=self.plan.fork, **place)
        return str(self.opened["sessionId"])

    async def restrict(self) -> None:
        """A conversation that is loaded or forked may come with a mode of its own."""

    async def choose_model(self, wanted: str) -> None:
        await self.choose("model", "model", wanted)

    async def choose(self, what: str, category: str, wanted: str) -> None:
        """Set the option of that category to the value that the agent offers under that name or id."""
        for option in self.opened.get("configOptions") or []:
            if option.get("category") == category:
                offered = [each for group in option["options"] for each in group.get("options", [group])]
                value = next((each["value"] for each in offered if each.get("name") == wanted), wanted)
                # The reply lists the options anew, since each model has its own.
                self.opened |= await self.call(
                    "session/set_config_option", sessionId=self.session, configId=option["id"], value=value
                )
                return
        raise ClientFailed(f"This agent offers no choice of {what}. Leave `{what}` out.")

    def observe(self, update: Json) -> None:
        """See each update of a turn, before it is shown."""

    async def whole_call(self, call: Json) -> Json:
        """The call that a request is about, with what the request left out."""
        if "rawInput" in call:  # part of it, or none. The whole comes in an update, which may be just behind
            for began in (await asyncio.wait([self._calls[call["toolCallId"]]], timeout=2))[0]:
                call["rawInput"] = (began.result().get("rawInput") or {}) | (call["rawInput"] or {})
                call["kind"] = began.result().get("kind") if call.get("kind") == "other" else call.get("kind")
        return call

    def needs_no_answer(self, kind: AskKind, call: Json) -> bool:
        """Whether the job's access already allows a call that the agent asks about."""
        return False

    async def serve(self, method: str, params: Json) -> Json:
        """Answer a request for something in `capabilities`."""
        from acp import RequestError

        raise RequestError.method_not_found(method)

    def count(self, usage: Json) -> None:
        """Pass on the tokens of a turn that has ended."""
        self.host.used(usage.get("inputTokens") or 0, usage.get("outputTokens") or 0)

    async def call(self, method: str, **params: Any) -> Json:
        from acp import RequestError

        try:
            return await self._connection.send_request(method, params) or {}
        except RequestError as error:
            details = f" ({error.data})" if error.data else ""
            raise ClientFailed(f"{error} [{error.code}]{details}") from None

    def say(self, text: str) -> None:
        self._opening = self._opening if self._prompts else text
        if self._prompts and not self.queues_prompts:
            self.write({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": self.session}})
        self._prompts += 1
        self.host.spawn(self._prompt(text))

    async def _prompt(self, text: str) -> None:
        prompt = [{"type": "text", "text": text}]
        try:
            async with nullcontext() if self.queues_prompts else self._turn:
                reply = await self.call("session/prompt", sessionId=self.session, prompt=prompt)
        except ClientFailed as error:
            self.count({})
            self.host.rests("blocked" if _LIMIT.search(str(error)) else "failed", str(error))
            return
        self._prompts -= 1
        self.host.took(text)
        if self._prompts and self.joins_turns:  # prompts that share a turn all end with it
            return
        self.count(reply.get("usage") or {})
        self.host.answered("".join(self._words))
        self._words.clear()
        if self._prompts:
            return
        if self._denials:
            self.say("\n\n".join(self._denials))
            self._denials.clear()
        elif reply["stopReason"] == "end_turn":
            self.host.rests()
        else:
            self.host.rests("failed", f"Its turn stopped early: {reply['stopReason']}.")

    async def _handle(self, method: str, params: Any, is_notification: bool) -> Json | None:
        if method == "session/request_permission":
            return await self._permit(params)
        if not is_notification:
            return await self.serve(method, params)
        if method == "session/update" and self._prompts:  # before the first prompt it replays the history
            self.observe(params["update"])
            self._update(params["update"])
        return None

    def _update(self, update: Json) -> None:
        if update.get("status") in ("completed", "failed"):
            self._calls.pop(update["toolCallId"], None)
        elif update.get("status") == "in_progress" and not (began := self._calls[update["toolCallId"]]).done():
            began.set_result(update)
        match update:
            case {"sessionUpdate": "agent_message_chunk", "content": {"text": text}} if text:
                if self._words and update.get("messageId") != self._message:
                    text = "\n\n" + text
                self._message = update.get("messageId")
                self._words.append(text)
                self.host.show(text)
            case {"sessionUpdate": "tool_call", "title": title}:
                if self._words:
                    self.host.show("\n")
                self.host.show(f"[{one_line(title, 200)}]\n")
                self._words.clear()
            case {"sessionUpdate": "usage_update", "cost": {"amount": amount, "currency": "USD"}}:
                self.host.used(cost=amount)
                return
            case {"sessionUpdate": "agent_thought_chunk"}:
                pass
            case _:
                return
        self.host.took(self._opening)

    async def _permit(self, params: Json) -> Json:
        whole = await self.whole_call(params["toolCall"])
        call = {key: value for key, value in whole.items() if key not in ("toolCallId", "status")}
        kind = KINDS.get(call.get("kind", ""), "tool")
        allowed = self.needs_no_answer(kind, call) or await self.ask_about(kind, call)
        wanted = "allow_once" if allowed else "reject_once"
        option = next((each["optionId"] for each in params["options"] if each["kind"] == wanted), None)
        return {"outcome": {"outcome": "selected", "optionId": option} if option else {"outcome": "cancelled"}}

    async def ask_about(self, kind: AskKind, call: Json) -> bool:
        """Put a call to whoever answers for the job. The reason for a denial is said when the turn ends."""
        title = call.get("title") or ""
        diffs = [each for each in call.get("content") or [] if each["type"] == "diff"]
        detail = "\n".join(diff(each["path"], each.get("oldText") or "", each["newText"]) for each in diffs)
        if kind == "command":
            detail = (call.get("rawInput") or {}).get("command") or title
        tool = "shell" if kind == "command" else one_line((call.get("_meta") or {}).get("toolName") or title, 60)
        verdict = await self.host.ask(ask_for(kind, tool, detail, call, exact=kind in self.exact_kinds))
        if not verdict.allowed:
            self._denials.append(denial(one_line(title), verdict))
        return verdict.allowed
