"""Each real client runs out in a typed prompt, in a task and in a job, and another vendor's client carries on."""

import re
import time
from pathlib import Path

import pytest

from tests.rig.clients import ClaudeCode, Codex, Gemini, Opencode
from tests.rig.desk import Desk, word
from tests.rig.model import Handler
from tests.rig.sandbox import until
from tests.rig.script import Call, Say, Shell, UsageLimit, Write

SUCCESSORS = {"claude-code": "codex", "codex": "claude-code", "opencode": "codex", "gemini": "codex"}
RUNS_OUT = [UsageLimit()] * 30
each_client = pytest.mark.parametrize("window", SUCCESSORS, indirect=True)


@pytest.fixture(scope="module")
def desk():
    with Desk((ClaudeCode, Codex, Opencode, Gemini)) as made:
        made.team.configure(f'[projects."{made.sandbox.project}"]\non_limit = ["codex", "claude-code"]\n')
        made.team.run("stop")
        made.clients["claude-code"].arguments = ("--permission-mode", "acceptEdits")
        made.clients["gemini"].arguments = ("--approval-mode", "yolo")
        yield made


@pytest.fixture(scope="module")
def window(desk, request):
    yield desk.open(request.param)
    desk.close_windows()


@pytest.fixture(autouse=True)
def no_limits_left(desk):
    yield
    desk.model.reset()
    for each in desk.human.who(query="limited").sessions:
        desk.human.resume(each.name)
    desk.sandbox.run("git", "clean", "-fq")


def half_an_edit(folder):
    return Write(folder / "half.py", "def retry(\n"), Shell("git status --short")


def carries_on(desk, client, marker):
    """Have the successor answer with the file that the note says is unfinished."""

    def answer(request):
        return Say("Finished " + re.search(r"Uncommitted files: (\S+)", request.text)[1])

    def reads_the_note(request):
        return "Handoff from" in request.text and marker in request.text

    desk.model.on(reads_the_note, answer, client=SUCCESSORS[client])


def stop_at_geminis_dialog(window):
    if window.client.name == "gemini":
        window.wait_for("2. Stop")
        window.until(lambda: "2. Stop" not in window.screen() or window.keys("2"), "the dialog to close")


def finished(desk, ref):
    def task():
        return desk.human.tasks([ref]).tasks[0]

    until(lambda: task().ended_at, lambda: f"{task()} to end")
    assert task().status == "done" and "Finished half.py" in task().result, task()
    return task()


@each_client
def test_a_typed_prompt_runs_out_and_the_human_hands_it_off(desk, window):
    client, prompt = window.client.name, f"Add a retry to {word('fetch')}"
    desk.model.on(prompt, *half_an_edit(desk.sandbox.project), *RUNS_OUT, client=client)
    window.prompt(prompt)
    stop_at_geminis_dialog(window)
    desk.reaches(window, "limited")
    assert bool(desk.live()[window.name].resets_at) == (client == "codex")  # the others' scripted errors give none
    [need] = [each for each in desk.human.needs().needs if each.ref == window.name]
    assert f"handoff {window.name} {SUCCESSORS[client]}" in need.cure

    carries_on(desk, client, prompt)
    ref = desk.team.json("handoff", window.name, SUCCESSORS[client])["id"]
    finished(desk, ref)
    assert "> git status --short" in desk.model.wait("Handoff from").text.replace("'", "")

    desk.model.reset()
    if client != "opencode":  # which tries again by itself
        window.prompt("go on")
        assert ref in desk.model.wait("Your work was handed to", client=client).text
        desk.reaches(window, "idle")
        return
    desk.model.on("", Write(clash := desk.sandbox.project / "clash.py", "x"), client=client)
    assert ref in desk.model.wait("Your work was handed to", client=client, timeout=90).result
    assert not clash.exists()
    desk.reaches(window, "idle")


@each_client
def test_a_task_runs_out_and_on_limit_hands_it_off(desk, window):
    client, prompt = window.client.name, f"Add a retry to {word('post')}"
    steps = *half_an_edit(desk.sandbox.project), *RUNS_OUT
    if client in ("opencode", "gemini"):  # their wakes carry no mail
        desk.model.on(re.compile("unread message|read your mail"), Call("inbox"), *steps, client=client)
    else:
        desk.model.on(prompt, *steps, client=client)
    carries_on(desk, client, prompt)
    ref = desk.human.delegate(window.name, prompt).id
    if client == "gemini":  # which is woken only after an opt-in
        window.prompt("read your mail")
    stop_at_geminis_dialog(window)
    assert finished(desk, ref).to.startswith(SUCCESSORS[client].partition("-")[0] + "-job")
    assert desk.state(window.name) == "limited"
    window.kill()  # opencode would go on trying
    desk.reaches(window, "offline")
    desk.human.resume(window.name)


@pytest.mark.parametrize("client", SUCCESSORS)
def test_a_job_runs_out_and_on_limit_hands_it_off(desk, client, monkeypatch):
    def for_an_hour(handler, end=Handler.end_headers):
        handler.send_header("retry-after", "3600")
        end(handler)

    if client == "opencode":  # which would sit that hour out in silence
        monkeypatch.setattr(Handler, "end_headers", for_an_hour)
    prompt = f"Add a retry to {word('put')}"
    desk.model.on(prompt, half_an_edit(desk.sandbox.project)[0], *RUNS_OUT, client=client)
    carries_on(desk, client, prompt)
    given = desk.team.json("spawn", client, prompt, "--access", "edit")
    assert finished(desk, given["id"]).to.startswith(SUCCESSORS[client].partition("-")[0] + "-job")
    assert desk.state(given["recipients"][0]["name"]) == "limited"


def test_a_jobs_successor_has_its_worktree_and_the_variables_of_the_terminal_that_started_it(desk):
    def half_an_edit_there(_):
        return half_an_edit(Path(desk.human.jobs().jobs[0].worktree))[0]

    def runners():
        return [each for each in desk.sandbox.processes() if "job" in each.cmdline()]

    desk.model.on(prompt := word("Retry"), half_an_edit_there, *RUNS_OUT, client="claude-code")
    looks = Shell("echo Finished $(ls *.py) $MINE")
    desk.model.on(prompt, looks, lambda request: Say(request.result), client="codex")
    ref = desk.team.json("spawn", "claude-code", prompt, "--access", "edit", "--worktree", env={"MINE": "kept"})["id"]
    assert "kept" in finished(desk, ref).result
    until(lambda: not runners(), "the runners to leave")


@pytest.mark.parametrize("client", ["claude-code", "codex"])
def test_a_subscriptions_allowance_and_reset_time_are_shown(client, monkeypatch):
    resets_at, status = str(int(time.time()) + 7200), ["allowed"]

    def with_limits(handler, end=Handler.end_headers):
        claude = {"status": status[-1], "representative-claim": "five_hour", "reset": resets_at}
        for name, value in (claude | {"5h-utilization": "0.41", "5h-reset": resets_at}).items():
            handler.send_header(f"anthropic-ratelimit-unified-{name}", value)
        for name, value in {"used-percent": "41", "window-minutes": "300", "reset-at": resets_at}.items():
            handler.send_header(f"x-codex-primary-{name}", value)
        end(handler)

    monkeypatch.setattr(Handler, "end_headers", with_limits)
    with Desk() as desk:
        path = desk.sandbox.home / ".claude/settings.json"
        path.write_text(path.read_text().replace("ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"))
        del desk.sandbox.env["ANTHROPIC_API_KEY"]
        job = desk.team.json("spawn", client, "Look around", "--wait", "50")["recipients"][0]["name"]
        assert "41% of its 5 h allowance used" in desk.human.who(query=job).render()

        window = desk.open(client)
        window.turn("get ready")
        if client == "codex":
            window.until(lambda: desk.live()[window.name].allowance, "its allowance to be shown")
        status.append("rejected")
        desk.model.on("overspend", UsageLimit())
        window.prompt("overspend")
        desk.reaches(window, "limited")
        wait = desk.live()[window.name].resets_at - time.time()
        assert abs(wait - (7200 if client == "claude-code" else 3600)) < 120


def test_an_answered_dialog_stops_waiting_on_the_human_while_its_command_runs(desk):
    window = desk.open("claude-code")
    gate = desk.sandbox.project / "gate"
    desk.model.on("wait for it", Shell(f"sh -c 'until [ -e {gate} ]; do sleep 0.1; done'"))
    window.prompt("wait for it")
    desk.reaches(window, "waiting")
    desk.approve(window)
    # A query by state reads only what is stored, as the board does.
    window.until(lambda: desk.human.who(query="busy").sessions, "the store to hear of it")
    gate.touch()
    desk.reaches(window, "idle")
