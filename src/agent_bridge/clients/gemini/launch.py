"""Gemini CLI as a job. Its modes let the model leave them, so a policy that outranks the user's holds the access."""

import os
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from agent_bridge.clients import SERVER
from agent_bridge.clients.acp_driver import AcpDriver
from agent_bridge.clients.driver import ClientFailed, Json, new_uuid
from agent_bridge.clients.gemini import data_folder

READING = ["read_file", "list_directory", "glob", "grep_search"]
UNATTENDED = ["enter_plan_mode", "exit_plan_mode", "ask_user"]


class Gemini(AcpDriver):
    program = "gemini"
    session_variables = ("GEMINI_CLI", "GEMINI_SESSION_ID", "GEMINI_PROJECT_DIR", "GEMINI_CLI_IDE_.*")
    choices = ()
    joins_turns = False
    exact_kinds = ("command",)

    def arguments(self, env: dict[str, str]) -> list[str]:
        import tomlkit

        plan = self.plan
        env["GEMINI_CLI_NO_RELAUNCH"] = env["NO_BROWSER"] = "true"
        rules: list[Json] = [
            # Over ACP a call matches no `mcpName`, so each tool is named.
            {"toolName": [f"mcp_{SERVER}_{tool}" for tool in plan.tools], "decision": "allow", "priority": 990},
            {"toolName": UNATTENDED, "decision": "deny", "priority": 990},
        ]
        theirs = data_folder(env) / "policies"
        if plan.access != "edit":  # of the user's own rules, only those that deny still count
            found = [rule for path in theirs.glob("*.toml") for rule in _rules(path)]
            rules += [
                rule | {"priority": 999}
                for rule in found
                if rule.get("decision") == "deny" and rule.get("toolName") != "*"
            ]
            rules += [
                {"toolName": "*", "decision": "deny" if plan.access == "read" else "ask_user", "priority": 980},
                {"toolName": READING, "decision": "allow", "priority": 990},
            ]
        name: str = plan.access
        asking = {"toolName": "run_shell_command", "decision": "ask_user", "priority": 990}
        if plan.commands:
            name += "-commands"
            rules.append(asking)
        elif plan.access == "read":  # the daemon allows those that only look
            rules.append(asking | {"commandPrefix": "git"})
        policy = Path(self.host.home, "policies", f"{name}.toml")
        policy.parent.mkdir(exist_ok=True)
        (draft := policy.with_suffix(f".{os.getpid()}")).write_text(tomlkit.dumps({"rule": rules}))
        draft.replace(policy)  # another job may be reading it
        words = ["--acp", f"--approval-mode={'auto_edit' if plan.access == 'edit' else 'default'}"]
        # The option replaces the user's own policies.
        words.append(f"--policy={policy}")
        if plan.access == "edit":
            words.append(f"--policy={theirs}")
        else:  # a server with `trust` is called unasked, whatever the policy says
            words.append(f"--allowed-mcp-server-names={SERVER}")
        return words + ([f"--model={plan.model}"] if plan.model else [])

    def write(self, message: Json) -> None:
        # If it wants a login, it takes the first line for the code. An empty one is sent nowhere.
        self.stdin.write(b"\n" + msgspec.json.encode(message) + b"\n")

    def printed(self, line: bytes) -> None:
        if b"URL to authorize the application" in line:
            self.host.rests("failed", "Gemini CLI asks for a login with Google. Run `gemini` and log in.")

    async def fork(self, place: Json) -> str:
        """It cannot fork, so it loads a copy of the transcript under a new id."""
        chats = data_folder(os.environ) / "tmp"
        for source in chats.glob(f"*/chats/session-*-{self.plan.fork[:8]}.jsonl"):
            first, _, rest = source.read_bytes().partition(b"\n")
            if (header := msgspec.json.decode(first)).get("sessionId") == self.plan.fork:
                break
        else:
            raise ClientFailed(f"It has no transcript of {self.plan.fork} in {chats}.")
        projects = msgspec.json.decode((chats.parent / "projects.json").read_bytes())["projects"]
        id = header["sessionId"] = new_uuid()
        name = f"session-{time.strftime('%Y-%m-%dT%H-%M', time.gmtime())}-{id[:8]}.jsonl"
        copy = chats / projects[self.folder] / "chats" / name
        copy.parent.mkdir(exist_ok=True)
        copy.write_bytes(msgspec.json.encode(header) + b"\n" + rest.replace(self.plan.fork.encode(), id.encode()))
        await self.call("session/load", sessionId=id, **place)
        return id


def _rules(path: Path) -> list[Json]:
    import tomllib

    with suppress(OSError, ValueError):  # the client skips such a file too
        return list(tomllib.loads(path.read_text("utf-8-sig")).get("rule", []))
    return []


DRIVER = Gemini
