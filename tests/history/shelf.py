"""The indexer, run in the test's own process on a scratch home."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

from hypothesis import settings
from msgspec import msgpack

from agent_bridge.model.errors import by_code
from agent_bridge.search import protocol
from agent_bridge.search.indexer import Indexer

FOLDERS = {"claude-code": ".claude", "codex": ".codex", "opencode": ".local/share/opencode", "gemini": ".gemini"}
FOLDERS |= {"copilot": ".copilot", "kimi-code": ".kimi-code"}


class Shelf:
    def __init__(self, home, index=None):
        self.home, self.path = home, index or home / "search.db"
        self.settings = protocol.Settings({client: [str(home / folder)] for client, folder in FOLDERS.items()})
        self.indexer = Indexer(self.path)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.indexer.close()

    def restart(self):
        self.indexer.close()
        self.indexer = Indexer(self.path)

    def settle(self):
        """Do the work that the indexer leaves for idle time."""
        self.health()
        while self.indexer.busy:
            self.indexer.work(lambda: False)

    def stored(self):
        """Every byte of the index, its log included."""
        return b"".join(path.read_bytes() for path in self.path.parent.glob(f"{self.path.name}*"))

    def ask(self, question, kind):
        while True:
            reply = self.indexer.reply(protocol.Request(question, self.settings, {}, True))
            if reply.error:
                raise by_code(reply.error[0])(reply.error[1])
            if not reply.building:
                return msgpack.decode(reply.answer, type=kind)

    def read(self, session, **options):
        return self.ask(protocol.Read(session, **{"last": 200} | options), protocol.Page)

    def turns(self, session, **options):
        return [(line.role, line.text) for line in self.read(session, **options).entries]

    def search(self, query, **options):
        return self.ask(protocol.Search(query, **options), protocol.Findings)

    def texts(self, query, **options):
        return [hit.text for hit in self.search(query, **options).hits if not hit.partial]

    def close_texts(self, query, **options):
        return [hit.text for hit in self.search(query, **options).hits if hit.partial]

    def sessions(self, **options):
        return self.ask(protocol.Sessions(**options), protocol.Listing).sessions

    def stats(self, session):
        return self.ask(protocol.Stats(session), protocol.Statistics)

    def health(self):
        return self.ask(protocol.Health(), protocol.Condition)


@contextmanager
def scratch():
    """A shelf for one example of a property test."""
    with tempfile.TemporaryDirectory() as home, Shelf(Path(home)) as shelf:
        yield shelf


def seeded(examples):
    return settings(derandomize=True, database=None, deadline=None, max_examples=examples)
