"""`python -m bench.day [--show]`: a working day of eight real sessions, on a copy that `scripts/up` installs.

Mail flows throughout, and at the end each message must have entered its recipient's context once and no other.
It takes some minutes, and needs tmux, the clients that `scripts/test` installs, and packages for pip, whose PIP_*
variables are passed on. `--show` prints all that the models were given, and all that the windows showed.
"""

import itertools
import json
import math
import os
import re
import shutil
import sys
import threading
import time
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress

from agent_bridge.version import VERSION
from bench.stage import scratch_environment
from tests.real.notices import ARM, LATE_NOTICE, NOTICE, arm
from tests.rig.clients import ClaudeCode, Codex, Gemini, Opencode
from tests.rig.desk import Desk, word
from tests.rig.sandbox import REPOSITORY, until
from tests.rig.script import Call, Say, Write

PIP = {name: value for name, value in os.environ.items() if name.startswith("PIP_")}
LETTER = re.compile(r"\bletter-\d+-[0-9a-f]{6}")
PATIENCE = 90


class Agents:
    """Each session keeps a list of what it has been asked to do, so mail in the middle of a plan derails nothing."""

    def __init__(self, model):
        self.plans, self.agendas, self.reported = {}, defaultdict(list), set()
        model.on("", self.step, times=math.inf)

    def plan(self, *steps):
        """Returns the word on which a session takes these steps."""
        self.plans[cue := word("plan")] = steps
        return cue

    def step(self, request):
        agenda = self.agendas[request.client, request.session]
        if ARM in request.text:
            agenda.append(arm(request))
        if NOTICE in request.text or LATE_NOTICE in request.text:
            agenda.append(Call("inbox"))
        # A prompt typed during a step of opencode's can stand before that step's answer, so not only the newest counts.
        for cue in [cue for cue in list(self.plans) if cue in request.text or "user" in request.roles(cue)]:
            agenda += self.plans.pop(cue)
        for approval in re.findall(r'decide\(approval="(a\d+)"', request.text):
            if approval not in self.reported:
                self.reported.add(approval)
                agenda.append(Call("decide", approval=approval, decision="escalate"))
        step = agenda.pop(0) if agenda else Say("ok")
        return step(request) if callable(step) else step


CLIENTS = {client.name: client for client in (ClaudeCode, Codex, Opencode, Gemini)}


def shows(window, text):
    with suppress(TimeoutError):
        return until(lambda: text in window.screen(earlier=500), timeout=15)
    return False


class Day(Desk):
    def __init__(self):
        super().__init__(CLIENTS.values())
        self.agents = Agents(self.model)
        self.letters = {}  # text: the window that it is for

    def install(self):
        self.checkout = self.sandbox.root / "checkout"
        for name in ("src", "scripts"):
            shutil.copytree(REPOSITORY / name, self.checkout / name)
        for name in ("pyproject.toml", "README.md"):
            shutil.copy(REPOSITORY / name, self.checkout)
        home = self.sandbox.home / ".agent-bridge"
        home.mkdir(0o700)
        (home / "config.toml").write_text("port = 0\nbell = false\n")
        self.program = home / "program"
        self.sandbox.script("agent-bridge", f'exec "{self.program}/bin/agent-bridge" "$@"')
        self.up()

    def up(self):
        arguments = self.checkout / "scripts/up", "--yes", "--no-browser", "--idle-wake"
        return self.sandbox.run(sys.executable, *arguments, env=PIP, timeout=600).stdout

    def command(self, *arguments):
        return self.sandbox.run("agent-bridge", *arguments).stdout

    def json(self, *arguments):
        return json.loads(self.command(*arguments, "--json"))

    def letter(self, window):
        self.letters[text := word(f"letter-{len(self.letters)}")] = window
        return text

    def hears(self, window, text):
        def heard():
            requests = self.model.seen(session=window.session)
            return [each for each in requests if any(text in piece.text for piece in each.pieces)]

        return window.until(heard, f"{window.client.name} to be given {text!r}", PATIENCE)[0]

    def tell(self, window, *steps):
        window.prompt(cue := self.agents.plan(*steps))
        # Gemini CLI drops a prompt that is sent just as a wake starts a turn. The manual says to send it again.
        while window.client.name == "gemini" and not shows(window, cue):
            print("Gemini CLI dropped a prompt.")
            window.keys("Up")
            window.until(lambda: cue in window.draft(), "the prompt to come back")
            window.submit(cue)
        return self.hears(window, cue)

    @contextmanager
    def mail_flowing(self):
        def flow():
            for window in itertools.cycle(self.windows):
                if stop.wait(0.3):
                    return
                self.human.resume(window.name)  # no prompt refills its wake budget
                self.peer.send(window.name, self.letter(window))

        stop = threading.Event()
        (sender := threading.Thread(target=flow)).start()
        try:
            yield
            assert sender.is_alive(), "a send failed"
        finally:
            stop.set()
            sender.join()


def open_eight_sessions(day):
    trees = [day.sandbox.project, day.sandbox.root / "api", day.sandbox.root / "docs"]
    for tree in trees[1:]:
        day.sandbox.run("git", "worktree", "add", "-q", "-b", tree.name, tree)
    folders = itertools.cycle(trees)
    for _ in range(2):  # two of opencode that start at once in a new home race to make its database
        for window in [day.launch(client, cwd=next(folders), wait=False) for client in CLIENTS]:
            window.wait_for(re.compile(window.client.ready), PATIENCE)
            first = day.tell(window, Call("who"))
            window.session = first.session
            answer = day.model.wait("You are ", session=window.session, after=first, timeout=PATIENCE)
            window.name = re.search(r"You are ([\w-]+)", answer.text)[1]
    assert {window.name for window in day.windows} == day.live().keys() - {"peer"}
    assert len({window.name for window in day.windows}) == 8


def fan_out(day):
    lead, *workers, reviewer = day.windows[:5]
    results = {window: word("result") for window in (*workers, reviewer)}

    def given(window):
        return [task.id for task in day.human.tasks().tasks if task.to == window.name]

    def work(window):
        return day.agents.plan(lambda _: Call("report", task=given(window)[0], status="done", note=results[window]))

    def review(_):
        return Call("delegate", to=reviewer.name, prompt=work(reviewer), after=[given(each)[0] for each in workers])

    day.tell(lead, *[Call("delegate", to=each.name, prompt=work(each)) for each in workers], review)
    for window, result in results.items():
        assert len(day.hears(lead, result).roles(result)) == 1
        assert window is reviewer or day.hears(reviewer, result)


def ask_the_human(day):
    for window in day.windows[4:]:
        day.tell(window, Call("send", to="human", text=(question := word("question")), ask=True))
        until(lambda question=question: question in day.command("needs"), "the question", PATIENCE)
        (asked,) = [mail for mail in day.json("inbox")["messages"] if mail["text"] == question]
        day.command("send", "--reply-to", asked["id"], answer := day.letter(window))
        day.hears(window, answer)


def compact(day):
    for window in day.windows[:4]:
        day.tell(window, Call("delegate", to="peer", prompt=(work := word("open-work"))))
        until(lambda work=work: work in day.command("tasks"), "the task", PATIENCE)
        began = time.monotonic()

        def summarised(began=began):
            return [each for each in day.model.side_requests if each.side == "summary" and each.at > began]

        for _ in range(10):  # Codex refuses the command if mail has just started a turn
            window.wait_idle()
            window.prompt(window.client.compact_command)
            with suppress(TimeoutError):
                until(summarised, timeout=10)
                break
        day.hears(window, f"You are {window.name}. Your open work")


def run_a_job_across_an_upgrade(day):
    lead, file, result = day.windows[0], day.sandbox.project / "notes.txt", word("result")
    prompt = day.agents.plan(Write(file, "noted\n"), Say(result))
    day.tell(lead, Call("spawn", client="codex", prompt=prompt, access="ask"))

    def for_the_human():
        return [each.id for each in day.human.approvals().approvals if each.to == "tester"]

    day.command("decide", until(for_the_human, "leave to start", PATIENCE)[0], "allow")
    (write,) = until(for_the_human, "the job's request", PATIENCE)
    upgrade(day, 1, lambda: day.sandbox.run(day.program / "bin/pip", "install", day.checkout, env=PIP, timeout=600))
    assert not file.exists()
    day.command("decide", write, "allow")
    day.hears(lead, result)
    assert file.read_text() == "noted\n"


def upgrade_with_the_script(day):
    upgrade(day, 2, day.up)


def upgrade(day, step, install):
    version = f"{int(VERSION.partition('.')[0]) + step}.0.0"
    (day.checkout / "src/agent_bridge/version.py").write_text(f'VERSION = "{version}"\n')
    install()
    until(lambda: day.json("status")["version"] == version, "the new release to serve", PATIENCE)
    assert any(str(day.program) in part for part in day.team.daemon().cmdline()[1:])


def pass_a_letter_round(day):
    first, *others = day.windows
    text = last = day.letter(first)
    for following in (first, *reversed(others)):
        cue = day.agents.plan(Call("send", to=following.name, text=text))
        text = f"{day.letter(day.windows[day.windows.index(following) - 1])} {cue}"
    day.peer.send(first.name, text)
    day.hears(first, last)


def count_the_letters(day):
    for text, window in day.letters.items():
        day.hears(window, text)
    entered, held = Counter(), defaultdict(Counter)
    for request in day.model.requests:
        context = "\n".join(piece.text for piece in request.pieces if piece.role != "assistant")
        now = Counter((text, request.session) for text in LETTER.findall(context))
        entered += now - held[request.session]
        held[request.session] = now
    extra = entered - Counter((text, window.session) for text, window in day.letters.items())
    assert not extra, f"These came again, or to another session: {dict(extra)}"
    assert {window.name for window in day.windows} == day.live().keys() - {"peer"}
    print(f"Each of {len(day.letters)} messages entered its recipient's context once.")
    day.command("doctor")
    assert "unanswered" not in (day.team.home / "daemon.log").read_text(), "a daemon was slow to leave"


def play(day, *scenes):
    for scene in scenes:
        began = time.monotonic()
        scene(day)
        print(f"{scene.__name__.replace('_', ' ')}: {time.monotonic() - began:.0f} s", flush=True)


def main():
    with scratch_environment(), Day() as day:
        try:
            play(day, open_eight_sessions)
            with day.mail_flowing():
                play(day, fan_out, ask_the_human, compact, run_a_job_across_an_upgrade)
                play(day, upgrade_with_the_script, pass_a_letter_round)
            play(day, count_the_letters)
        finally:
            if "--show" in sys.argv:
                for request in day.model.requests:
                    print(f"--- {request.client} {request.session}\n{request.text[-3000:]}")
                for window in day.windows:
                    print(f"=== {window.client.name} {window.session}\n{window.screen(earlier=2000)}")
                print(*map(day.command, ("who", "tasks", "needs")), (day.team.home / "daemon.log").read_text())


if __name__ == "__main__":
    main()
