"""An MCP client whose attributes are a dialect's tools."""

import json
import re

from tests.rig.sandbox import until


class Speaker:
    def __init__(self, team, dialect, name=None, thread=None, **options):
        """With `thread` it passes for that Codex session, which can have a transcript and hooks."""
        options |= {"client": "codex-mcp-client"} if thread else {}
        self.team, self.meta = team, thread and {"threadId": thread}
        self.mcp = team.mcp(name, *(["--dialect", dialect] if dialect else []), **options)
        self.added = ""  # what came after the last result

    def start(self, tool, /, **arguments):
        return self.mcp.start(tool, self.meta, **arguments)

    def finish(self, number, error=False):
        result = self.mcp.reply(number)["result"]
        assert result["isError"] == error, result
        first, *rest = (block["text"] for block in result["content"])
        self.added = "\n".join(rest)
        return json.loads(first) if first.startswith("{") else first

    def refused(self, tool, /, **arguments):
        return self.finish(self.start(tool, **arguments), error=True)

    def __getattr__(self, tool):
        return lambda **arguments: self.finish(self.start(tool, **arguments))

    def hook(self, event, **fields):
        return self.mcp.text(self.start("hook", hook_event_name=event, session_id=self.meta["threadId"], **fields))

    def leave(self, name):
        self.mcp.close()
        until(lambda: self.team.state(name) == "offline", f"{name} to go offline")


def until_waiting(team, name):
    """Only a session that is in a waiting call can be woken without a real client."""
    until(lambda: team.human.me(session=name).session.wakeable, f"{name} to wait")


def number(posted):
    return int(re.search(r"#(\d+)", posted)[1])
