"""The hub on real SQLite, with an injected clock and a client whose every event the test scripts."""

import asyncio
import os
from dataclasses import replace
from functools import partial

from agent_bridge.clients.adapter import Adapter, Route, WakeFailed
from agent_bridge.config import Config
from agent_bridge.core.tasks.pools import Pools
from agent_bridge.daemon import dispatch
from agent_bridge.daemon.app import PARTS
from agent_bridge.daemon.clock import Clock
from agent_bridge.daemon.connections import hooks
from agent_bridge.daemon.connections.peers import Peer, Request
from agent_bridge.daemon.hub import Hub
from agent_bridge.model.events import Event
from agent_bridge.model.process import NO_PROCESS
from agent_bridge.model.sessions import Claim
from agent_bridge.system import processes

PROCESS = processes.identity(os.getpid())


class HandClock(Clock):
    def __init__(self):
        self.wall, self.up = Clock().now(), 1000.0

    def now(self):
        self.wall += 1e-4
        return self.wall

    def awake(self):
        return self.up

    def resume(self, offset, last_seen):
        return


class Scripted(Adapter):
    name = prefix = "scripted"

    def route(self, session):
        agent = self.agents.get(session.native_id)
        return Route(agent.receive, agent.route == "mail") if agent and agent.route else None


class World:
    def __init__(self, folder, **settings):
        self.folder, self.clock, self.agents = folder, HandClock(), {}
        self.config = Config(human="pat", **settings)
        self.loop = asyncio.new_event_loop()
        self.failures = []
        self._open()
        self.human = Member(self, None)

    def _open(self):
        self.hub = Hub(self.folder, self.config, replace(PARTS, services=[Pools]), self.clock)
        self.hub.adapters = {"scripted": Scripted(self.hub)}
        self.hub.adapters["scripted"].agents = self.agents
        self.run(self.hub.start())

    def restart(self):
        self.loop.run_until_complete(self.hub.close())
        self.loop.close()
        self.loop = asyncio.new_event_loop()
        self._open()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for task in asyncio.all_tasks(self.loop):
            task.cancel()
        self.loop.run_until_complete(self.hub.close())
        self.loop.close()

    def run(self, work):
        """Do the work, and all that follows from it at once."""
        result = self.loop.run_until_complete(asyncio.wait_for(work, 20))
        self.settle()
        return result

    def settle(self):
        async def turns():
            for _ in range(30):
                await asyncio.sleep(0)
                if self.hub.holds:
                    await asyncio.wait(list(self.hub.holds))

        self.loop.run_until_complete(turns())

    def advance(self, seconds, asleep=False):
        self.clock.wall += seconds
        self.clock.up += 0 if asleep else seconds
        self.run(self.hub.timers.sweep())

    def script(self, name, folder=""):
        member = Member(self, Claim("script", NO_PROCESS, str(folder), name=name))
        member.me()
        return member

    def agent(self, name, route="mail", folder=""):
        """`route` is `mail`, `notice` or None."""
        self.agents[f"id-{name}"] = agent = Agent(self, f"id-{name}", route, str(folder))
        agent.event("start")
        agent.me(name=name)
        return agent


class Member:
    """Has a method for each operation."""

    by_model = False

    def __init__(self, world, claim):
        self.world, self.claim = world, claim

    def begin(self, name, /, *positional, **arguments):
        """Returns the task of a call that may wait."""
        hub = self.world.hub
        op = hub.operations[name]
        arguments = dict(zip(op.parameters, positional, strict=False)) | arguments
        request = Request(Peer(), self.claim, by_model=self.by_model)
        task = self.world.loop.create_task(dispatch.call(hub, op, arguments, request))
        self.world.settle()
        return task

    def _call(self, name, /, *positional, **arguments):
        return self.world.run(self.begin(name, *positional, **arguments)).unwrap()

    def __getattr__(self, name):
        return partial(self._call, name)

    def texts(self):
        return [mail.text for mail in self.inbox().messages]


class Agent(Member):
    def __init__(self, world, native_id, route, folder):
        super().__init__(world, Claim("scripted", PROCESS, folder, native_id, prefix="scripted"))
        self.route, self.wakes, self.unread_wakes, self.broken = route, [], [], False

    async def receive(self, text):
        if self.broken:
            raise WakeFailed("the socket is closed")
        self.wakes.append(text)
        self.unread_wakes.append(text)

    def event(self, kind, **fields):
        hub, event = self.world.hub, Event(kind, self.claim.native_id, folder=self.claim.folder, **fields)
        return self.world.run(hooks.handle(hub, hub.adapters["scripted"], event, Peer(), PROCESS)).result

    def prompt(self, text="go on"):
        return self.event("prompt", text=text, human=True, carries="notice")

    def take_wakes(self):
        """Start or continue a turn with all that has been pushed."""
        taken = []
        while self.unread_wakes:
            taken.append(self.unread_wakes.pop(0))
            self.event("prompt", text=taken[-1])
        return "\n".join(taken)

    def stop(self, text="", **fields):
        return self.event("stop", text=text, carries="notice", **fields)
