"""Real runners and a real daemon, when things go wrong. The client is Claude Code, the quickest to start."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import apsw
import psutil
import pytest

from agent_bridge.system import processes
from agent_bridge.wire.channel import Channel
from agent_bridge.wire.home import PACKAGE_ROOT
from tests.faults.releases import Release
from tests.jobs.watching import count_running, ended, job_processes, next_approval, runner_of
from tests.rig.sandbox import kill, until
from tests.rig.script import Call, Hold, Say, Shell, Write
from tests.team import gone


def spawn(team, prompt, *options, **keywords):
    return team.json("spawn", "claude-code", prompt, *options, **keywords)["id"]


def test_a_missing_client_and_a_crash_fail_the_task_with_the_reason(team, sandbox):
    missing = team.json("spawn", "codex", "Look", "--wait", "60")
    assert missing["status"] == "failed" and "`codex` is not on the PATH" in missing["result"]
    sandbox.script("gemini", "sleep 600 & echo 'Please log in first' >&2; exit 41")
    crashed = ended(team, team.json("spawn", "gemini", "Look")["id"])
    assert crashed.status == "failed" and "status 41" in crashed.result and "Please log in first" in crashed.result
    until(lambda: not job_processes(sandbox))


def test_a_failed_login_fails_the_task_with_the_clients_words(claude, team, sandbox):
    (sandbox.home / ".claude/settings.json").unlink()
    del sandbox.env["ANTHROPIC_API_KEY"]
    result = ended(team, spawn(team, "Look"))
    assert result.status == "failed" and "login" in result.result


@pytest.mark.parametrize(("client", "program"), [("claude-code", "claude"), ("codex", "codex")])
def test_the_job_gets_the_environment_of_the_callers_client_less_its_session(team, sandbox, client, program):
    """The caller's client passes its server few variables, as Codex does."""
    sandbox.script(program, f"env > {sandbox.tmp}/seen")
    sandbox.script("client", 'env -i HOME="$HOME" PATH="$PATH" agent-bridge mcp; exit')
    (stand_in := sandbox.bin / "some-client").symlink_to("/bin/sh")
    secret = {"SOME_API_KEY": "made-up-secret", "CODEX_THREAD_ID": "t", "CLAUDE_CODE_MESSAGING_TOKEN": "m"}
    secret["GIT_INDEX_FILE"] = ".git/index"  # as in a hook of git's
    caller = team.mcp(command=[stand_in, sandbox.bin / "client"], env=secret)
    assert "failed" in caller.call("spawn", client=client, prompt="Look", wait=25)
    seen = dict(line.partition("=")[::2] for line in (sandbox.tmp / "seen").read_text().splitlines())
    assert [name for name in secret if name in seen] == ["SOME_API_KEY"]
    assert not [path for path in team.home.rglob("*") if path.is_file() and b"made-up-secret" in path.read_bytes()]


def test_the_time_limit_ends_a_job_and_the_queue_moves_on(team, sandbox):
    team.configure("[jobs]\ntime_limit = 1\nconcurrency = 1")
    sandbox.script("claude", "trap '' TERM; exec sleep 600")
    tasks = [spawn(team, "Hang"), spawn(team, "Hang too")]
    assert team.human.jobs(tasks[1]).jobs[0].state == "queued" or team.human.jobs(tasks[0]).jobs[0].state != "running"
    assert [(each.status, "time limit" in each.result) for each in (ended(team, task) for task in tasks)] == [
        ("timeout", True)
    ] * 2
    until(lambda: not job_processes(sandbox))


def test_a_client_that_is_started_ahead_of_its_plan_is_started_once_and_only_with_room(team, sandbox):
    team.configure("[jobs]\nconcurrency = 1")
    starts = sandbox.tmp / "starts"
    sandbox.script("codex", f'echo "$PWD $1" >> {starts}; exec sleep 600')
    first, second = (team.json("spawn", "codex", "Hang")["id"] for _ in range(2))
    until(lambda: [team.state("codex-job"), team.state("codex-job-2")] == ["busy", "idle"])
    until(lambda: count_running(sandbox, "sleep"))
    team.human.cancel(second)
    assert ended(team, second).status == "cancelled"
    assert starts.read_text() == f"{sandbox.project} app-server\n"
    team.human.cancel(first)
    until(lambda: not job_processes(sandbox))


def test_a_second_runner_for_a_run_ends_its_own_client_and_no_other(team, sandbox):
    sandbox.script("codex", "exec sleep 600")
    task = team.json("spawn", "codex", "Hang")["id"]
    until(lambda: team.human.jobs(task).jobs[0].state == "running" and count_running(sandbox, "sleep"))
    before = set(job_processes(sandbox))
    sandbox.run(*runner_of(sandbox).cmdline())
    until(lambda: set(job_processes(sandbox)) == before)
    assert team.human.jobs(task).jobs[0].state == "running"


@pytest.mark.skipif(sys.platform == "win32", reason="its pipes come from asyncio")
def test_a_runner_can_start_a_client_before_it_has_loaded_the_slow_libraries(sandbox):
    show = f"import sys; sys.path[:0] = [{PACKAGE_ROOT!r}]; import agent_bridge.runner.main; print(*sys.modules)"
    loaded = set(sandbox.run(sys.executable, "-c", show).stdout.split())
    assert "subprocess" in loaded and not {"asyncio", "msgspec", "pathlib", "typing"} & loaded


def test_a_killed_runner_fails_its_task_once_and_leaves_no_process(team, sandbox):
    sandbox.script("claude", "exec sleep 600")
    task = spawn(team, "Hang")
    until(lambda: count_running(sandbox, "sleep"))
    kill(runner_of(sandbox))
    assert "runner was killed" in ended(team, task).result
    assert len(team.human.inbox().messages) == 1 and not job_processes(sandbox)


def test_a_reused_pid_counts_as_dead_and_gets_no_signal(team, sandbox):
    sandbox.script("claude", "exec sleep 600")
    task = spawn(team, "Hang")
    until(lambda: count_running(sandbox, "sleep"))
    daemon = team.daemon()
    for process in [runner_of(sandbox), *job_processes(sandbox)]:
        process.suspend()
    team.run("stop")
    for process in job_processes(sandbox):
        kill(process)
    until(lambda: gone(daemon))
    with subprocess.Popen(["sh", "-c", "sleep 600; exit"], env=sandbox.env) as bystander:
        try:
            child = until(psutil.Process(bystander.pid).children)[0]
            pid, started = processes.identity(bystander.pid)
            store = apsw.Connection(str(team.home / "bridge.db"))
            store.execute("UPDATE sessions SET pid = ?, started = ? WHERE job", (pid, started - 60))
            store.execute("UPDATE jobs SET runner_pid = ?, runner_started = ?", (pid, started - 60))
            store.close()
            assert team.state("claude-job") == "offline"
            team.run("cancel", task, check=False)  # it may have failed already
            assert ended(team, task).status in ("cancelled", "failed")
            assert bystander.poll() is None and not gone(child)
        finally:
            bystander.kill()


def test_a_job_outlives_its_parent_a_stop_and_a_handover_with_an_approval_open(claude, team, sandbox, model):
    model.on("Write it", Write(sandbox.project / "file", "x"), Say("Written."))
    parent = team.mcp("parent")
    assert "once the human allows a1" in parent.call("spawn", client="claude-code", prompt="Write it", access="ask")
    until(lambda: job_processes(sandbox))
    parent.close()
    team.human.decide("a1", "allow")
    asked = next_approval(team)
    team.run("stop")
    team.run("status")
    assert "99.0.0" in Release(team, "99.0.0").run("status").stdout
    team.run("decide", asked.id, "allow")
    assert ended(team, "t1").result == "Written."
    assert (sandbox.project / "file").exists() and team.human.jobs().jobs[0].cost > 0


def test_a_job_supervises_a_job_of_its_own_through_a_crash(claude, team, sandbox, model):
    hold = Hold()
    model.on("Lead the work", Call("spawn", client="claude-code", prompt="Assist", access="ask"), Say("Waiting."))
    model.on("Assist", Shell("touch made"), hold, Say("Assisted."))
    model.on("unread message", Call("inbox"), Call("decide", approval="a1", decision="escalate"), Say("Passed on."))
    model.on("unread message", Call("inbox"), Say("Led."))
    task = spawn(team, "Lead the work", "--access", "edit")
    until(lambda: [each for each in team.human.approvals().approvals if each.to == "tester"], timeout=90)
    team.human.decide("a1", "allow")
    hold.reached()
    team.kill_daemon()
    hold.release()
    assert ended(team, task).result == "Led."
    assert model.wait("Assisted.").roles("Assisted.") == ["tool"]
    assert len([each for each in team.human.who(past=True).sessions if each.client == "claude-code"]) == 2


def test_a_command_of_a_read_job_is_reused_and_acts_as_the_job(claude, team, sandbox, model):
    sneak = Shell("env -u CLAUDE_CODE_SESSION_ID agent-bridge pause human")
    model.on("Check", sneak, sneak, Say("Checked."))
    task = spawn(team, "Check", "--commands")
    team.human.decide(next_approval(team).id, "allow")
    assert ended(team, task).result == "Checked."
    assert [each.reuses for each in team.human.approvals(answered=5).approvals] == ["a1", None]
    assert "Only the human" in model.requests[-1].result


def test_prune_removes_a_worktree_only_once_it_is_merged(claude, team, sandbox, model):
    report = Call("report", task="t1", status="done", note="Added.")
    model.on("Add", lambda _: Write(Path(team.human.jobs().jobs[0].worktree, "new"), "x\n"), report, Say("Bye."))
    result = ended(team, spawn(team, "Add", "--access", "edit", "--worktree")).result
    assert result.startswith("Added.") and "new (+1 -0)" in result
    [job] = team.human.jobs().jobs
    assert "not merged" in team.run("prune").stdout and Path(job.worktree).exists()
    sandbox.run("git", "merge", job.branch)
    assert "Removed" in team.run("prune").stdout and not Path(job.worktree).exists()
    assert "+x" in team.run("diff", "t1").stdout


def test_a_job_whose_folder_went_while_it_was_queued_says_so_and_does_not_make_it_again(team, sandbox):
    team.configure("[jobs]\nconcurrency = 1")
    sandbox.script("claude", "exec sleep 600")
    first, folder = spawn(team, "Hang"), sandbox.repository("short lived")
    queued = [spawn(team, "Look", *options, cwd=folder) for options in ([], ["--worktree"])]
    shutil.rmtree(folder)
    team.human.cancel(first)
    assert [ended(team, task).result for task in queued] == [f"Its folder {folder} no longer exists."] * 2
    assert not folder.exists()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
def test_a_folder_whose_name_is_not_utf8_is_refused(team, sandbox):
    (folder := sandbox.root / os.fsdecode(b"caf\xe9")).mkdir()
    assert "not UTF-8" in team.run("spawn", "claude-code", "Look", cwd=folder, check=False).stderr


def test_a_job_that_waits_for_an_answer_goes_on_after_a_quiet_one_and_keeps_its_words(claude, team, model):
    question = Call("send", to="human", text="Which?", ask=True)
    model.on("Choose", question, Say("I asked."))
    model.on("give your final answer", question, Say("The first, I think."))
    task = spawn(team, "Choose")

    def rests_after(words):
        until(lambda: words in team.human.jobs(task).jobs[0].output and team.state("claude-job") == "idle")

    rests_after("I asked.")
    team.human.send("claude-job", "Any", reply_to=team.human.inbox().messages[0].id, priority="fyi")
    rests_after("I think.")
    runner_of(claude.sandbox).terminate()
    assert ended(team, task).result == "It was terminated.\n\nThe first, I think."


def test_a_shim_that_ended_before_it_could_be_traced_is_still_its_jobs(claude, team, sandbox, model):
    ended(team, spawn(team, "Say hello"))
    [job] = [each for each in team.human.who(past=True).sessions if each.client == "claude-code"]
    channel = Channel(str(team.home), "mcp", parent="0", **{"$CLAUDE_CODE_SESSION_ID": job.id})
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "claude-code", "version": "1"}}
    reply = channel.call(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}).encode())
    channel.close()
    assert b'"result"' in reply[2]
    assert [each.name for each in team.human.who(past=True).sessions if each.client == "claude-code"] == [job.name]
