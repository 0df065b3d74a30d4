"""A scripted model on loopback that all the clients can use at once.

    model.on("please ask", Call("send", to="bo", text="Ready?"), Say("Asked."))
    window.prompt("please ask")
    request = model.wait("Ready?", client="codex")
    assert request.roles("Ready?") == ["tool"]

A rule's steps answer one request each, in the session that matched. A step may be a function that makes one from the
request. With no step left the model says "ok".
"""

import contextlib
import json
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.rig.apis import APIS
from tests.rig.script import Hold, Say, UsageLimit

SIDE_ANSWERS = {"title": '{"title": "Scripted work"}', "summary": "<summary>Some work was done.</summary>"}


@dataclass
class Rule:
    wanted: object
    steps: tuple
    times: float


def selector(pattern, client, session):
    return lambda request: (
        client in (None, request.client) and session in (None, request.session) and request.matches(pattern)
    )


class Model:
    def __init__(self):
        self.requests = []  # the steps of turns, in order of arrival
        self.side_requests = []  # for titles and summaries, which no rule sees
        self.summarising = None  # a Hold for summaries
        self._rules, self._scripts, self._holds = [], {}, []
        self._changed = threading.Condition()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.reset()
        self._server.shutdown()
        self._server.server_close()

    def reset(self):
        """Forget the rules and the requests, and release all that is held."""
        with self._changed:
            self.summarising = None
            for hold in self._holds:
                hold.release()
            for held in (self._rules, self._scripts, self._holds, self.requests, self.side_requests):
                held.clear()

    def on(self, pattern, *steps, client=None, session=None, times=1):
        """Play `steps` when a request matches. The oldest matching rule wins, and ends the steps being played."""
        with self._changed:
            self._rules.append(Rule(selector(pattern, client, session), steps, times))

    def seen(self, pattern="", *, client=None, session=None, after=None):
        """The matching requests so far. `after` is an earlier request, or a time.monotonic()."""
        since = getattr(after, "at", after) or 0
        return [each for each in self.requests if each.at > since and selector(pattern, client, session)(each)]

    def wait(self, pattern="", *, timeout=60, **filters):
        """The first request that `seen` would give, once there is one."""
        with self._changed:
            if found := self._changed.wait_for(lambda: self.seen(pattern, **filters), timeout):
                return found[0]
        last = "".join(f"\n  {each.client} {each.session}: {each.text[-600:]!r}" for each in self.requests[-6:])
        raise TimeoutError(f"No request matched {pattern!r} in {timeout} s. The last ones:{last}")

    def answer(self, request):
        if request.side:
            self.side_requests.append(request)
            if request.side == "summary" and self.summarising:
                self._hold(self.summarising, request)
            return Say(SIDE_ANSWERS[request.side])
        with self._changed:
            self.requests.append(request)
            self._changed.notify_all()
            key = request.client, request.session
            if rule := next((rule for rule in self._rules if rule.times and rule.wanted(request)), None):
                rule.times -= 1
                self._scripts[key] = list(rule.steps)
            steps = self._scripts.get(key, [])
        while steps:
            step = steps.pop(0)
            step = step(request) if callable(step) else step
            if not isinstance(step, Hold):
                return step
            # If the client abandons this request, its next one must not take the steps meant for this one.
            self._scripts.pop(key, None)
            self._hold(step, request)
            self._scripts.setdefault(key, steps)
        return Say("ok")

    def _hold(self, hold, request):
        self._holds.append(hold)
        hold.request = request
        hold.arrived.set()
        hold.released.wait()


class Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        arrived = time.monotonic()
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        api = next((api for api in APIS if self.path.startswith(api.path)), None)
        if api is None or "count" in self.path.lower():
            return self.reply(404, "application/json", "{}")
        request = api.read(self.headers, json.loads(raw))
        request.at, request.headers = arrived, self.headers
        step = self.server.model.answer(request)
        if isinstance(step, UsageLimit):
            return self.reply(429, "application/json", json.dumps(api.limit()))
        events = api.events(api.native(step), request)
        if self.path.endswith(":generateContent"):
            return self.reply(200, "application/json", json.dumps(events[0]))
        lines = [(f"event: {e['type']}\n" if "type" in e else "") + f"data: {json.dumps(e)}\n\n" for e in events]
        return self.reply(200, "text/event-stream", "".join(lines))

    def reply(self, status, kind, text):
        with contextlib.suppress(ConnectionError):  # Esc, or a killed client
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(text.encode())))
            self.send_header("x-should-retry", "false")
            self.end_headers()
            self.wfile.write(text.encode())
