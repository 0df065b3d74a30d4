"""What the bridge adds to the time before a job's first request reaches the scripted model."""

import subprocess
import time

from bench import table
from bench.stage import stage
from bench.timing import Took, medians
from tests.rig.clients import CLIENTS, write
from tests.rig.model import Model
from tests.rig.sandbox import until

# Each client's own headless mode. The bridge is not installed, so it starts with no server and no hooks.
# Gemini CLI starts itself a second time there, which a job spares it.
BARE = {"codex": ["exec"], "opencode": ["run"]}  # the others take `-p`


def bare(machine, model, client):
    model.reset()
    sandbox, quiet, began = machine.sandbox, subprocess.DEVNULL, time.monotonic()
    command = [client.program, *BARE.get(client.name, ["-p"]), "Begin"]
    subprocess.run(command, env=sandbox.env, cwd=sandbox.project, stdin=quiet, stdout=quiet, stderr=quiet, timeout=120)
    return Took(model.wait("Begin").at - began)


def spawned(machine, model, client, caller):
    model.reset()
    began = time.monotonic()
    caller.call("spawn", client=client.name, prompt="Begin")
    took = model.wait("Begin").at - began
    until(lambda: machine.human.jobs().jobs[0].state == "ended", "the job to end")
    return Took(took)


def measure(kind, quick, rules=False):
    with stage() as machine, Model() as model:
        write(machine.sandbox.project / "AGENTS.md", "Run the tests before you commit.\n" * 50)
        if rules:
            write(
                machine.sandbox.home / ".codex/rules/default.rules", 'prefix_rule(pattern=["make"], decision="allow")'
            )
        client, caller = kind(machine.sandbox, model), machine.mcp("lead")
        steps = (lambda: spawned(machine, model, client, caller), lambda: bare(machine, model, client))
        rounds = 6 if client.name in ("claude-code", "codex") else 3  # the others take seconds to start
        return medians(*steps, rounds=1 if quick else rounds, each=2 if quick else 3)


def rows(quick):
    for name, kind in CLIENTS.items():
        ours, theirs = measure(kind, quick)
        yield table.within(f"`spawn` until the first request, {name}", ours, theirs, "bare start", at_most=2)
    ours, theirs = measure(CLIENTS["codex"], quick, rules=True)
    yield table.within(
        "The same for codex, with `.rules` files and so the stricter sandbox", ours, theirs, "bare start"
    )
