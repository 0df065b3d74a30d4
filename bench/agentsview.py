"""agentsview, the usual tool for searching agents' transcripts. It is asked through its MCP server."""

import json

from bench.driver import Driver
from bench.hcom import install

VERSION = "0.46.1"
QUIET = {"AGENTSVIEW_TELEMETRY_ENABLED": "0", "AGENTSVIEW_DISABLE_UPDATE_CHECK": "1"}
HITS = 20


class Agentsview:
    def __init__(self, stage):
        self.stage, self.program, self.driver = stage, install("agentsview", VERSION), None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.driver:
            self.driver.close()
        self.stage.spawn(self.program, "daemon", "stop", env=QUIET)

    def sync(self):
        """Index the sandbox's transcripts. This starts its daemon."""
        self.stage.spawn(self.program, "sync", env=QUIET)

    def _call(self, tool, **arguments):
        sandbox = self.stage.sandbox
        self.driver = self.driver or Driver([self.program, "mcp"], sandbox.env | QUIET, sandbox.project)
        return json.loads(self.driver.call(tool, limit=HITS, include_active=True, **arguments))

    def search_sessions(self, query):
        return self._call("search_sessions", query=query)["results"]

    def search_content(self, pattern):
        return self._call("search_content", pattern=pattern, include_one_shot=True, include_automated=True)["matches"]
