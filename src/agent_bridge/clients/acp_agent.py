"""Any agent that speaks ACP, as a job. The user gives its name and its command under `[agents]` in config.toml.

The protocol lets an agent ask for permission, but does not make it ask. So such a job cannot be held to `read`, and an
`ask` job is ended as soon as it reports a change to a file that nobody allowed.
"""

import os

from agent_bridge.clients import SERVER
from agent_bridge.clients.acp_driver import KINDS, AcpDriver
from agent_bridge.clients.driver import ClientFailed, Host, Json
from agent_bridge.model.jobs import AskKind, Plan
from agent_bridge.model.text import one_line

ASKING_MODE = "default"  # the usual id of the mode in which an agent asks before it acts
# The protocol does not say how an agent names the tool of an MCP server. These are the usual ways.
TOOL_NAMES = ("mcp__{server}__{tool}", "mcp_{server}_{tool}", "{server}_{tool}", "{server}-{tool}", "{server}/{tool}")


def cannot_only_read(name: str) -> str:
    return f"The bridge cannot hold {name} to read access, because an ACP agent decides by itself when to ask."


class AcpAgent(AcpDriver):
    joins_turns = False
    queues_prompts = False

    def __init__(self, host: Host, plan: Plan) -> None:
        super().__init__(host, plan)
        if not plan.command:
            raise ClientFailed(f"{plan.client} is no longer under [agents] in config.toml.")
        if plan.access == "read":  # mail from a session that only reads resumes a job with this access
            raise ClientFailed(f"{cannot_only_read(plan.client)} Its supervisor or the human can continue the job.")
        self.program = os.path.expanduser(plan.command[0])
        self._our_tools = {form.format(server=SERVER, tool=tool) for form in TOOL_NAMES for tool in plan.tools}
        self._edits: dict[str, str] = {}  # the title of each call that changes files, by its id
        self._asked: set[str] = set()

    def arguments(self, env: dict[str, str]) -> list[str]:
        return self.plan.command[1:]

    async def restrict(self) -> None:
        modes = (self.opened.get("modes") or {}).get("availableModes") or []
        if any(mode.get("id") == ASKING_MODE for mode in modes):
            await self.call("session/set_mode", sessionId=self.session, modeId=ASKING_MODE)
        if self.plan.model:
            await self.choose_model(self.plan.model)

    async def whole_call(self, call: Json) -> Json:
        self._asked.add(call["toolCallId"])
        return call

    def needs_no_answer(self, kind: AskKind, call: Json) -> bool:
        if kind == "tool":
            return ((call.get("_meta") or {}).get("toolName") or call.get("title")) in self._our_tools
        if kind != "edit" or self.plan.access != "edit":
            return False
        places = [*(call.get("locations") or []), *(call.get("content") or [])]
        paths = [place["path"] for place in places if "path" in place]
        return bool(paths) and all(map(self.is_inside, paths))

    def observe(self, update: Json) -> None:
        if usage := (update.get("_meta") or {}).get("usage"):  # Qwen Code reports each step's tokens here
            self.count(usage)
        call = update.get("toolCallId", "")
        if KINDS.get(update.get("kind", "")) == "edit":
            self._edits[call] = update.get("title") or "no title"
        unasked = call in self._edits and call not in self._asked
        if self.plan.access == "ask" and unasked and update.get("status") == "completed":
            self.host.rests(
                "failed",
                f"{self.plan.client} changed a file without asking ({one_line(self._edits[call])}), so the bridge "
                "ended it. Set it to ask before each change, or give the job edit access.",
            )
