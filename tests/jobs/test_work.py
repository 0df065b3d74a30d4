"""A job's work through a real runner and daemon: prepared, committed however the job ends, shown, and built on."""

import os
import re
from pathlib import Path

import pytest

from tests.jobs.watching import count_running, ended, job_processes, runner_of
from tests.rig.sandbox import kill, until
from tests.rig.script import Call, Say, Shell

KEY = "-----BEGIN RSA PRIVATE KEY-----\n" + "MIIEowIBAAKCAQEAq7Zk3Xr9Tt2Lw8Vb5Nc1Hd6Jf4Gs0Pa\n" * 20
KEY += "-----END RSA PRIVATE KEY-----\n"


def spawn(team, prompt, *options):
    return team.json("spawn", "claude-code", prompt, "--access", "edit", "--worktree", *options)["id"]


def at_work(team, sandbox, script):
    """Start a job whose client runs a script and then hangs."""
    sandbox.script("claude", f"{script}\nexec sleep 600")
    task = spawn(team, "Add a draft\n\nThe details follow.")
    until(lambda: count_running(sandbox, "sleep"))
    return task


@pytest.mark.parametrize("how", ["cancel", "kill", "freeze"])
def test_work_is_committed_however_the_job_ends(team, sandbox, how):
    task = at_work(team, sandbox, "echo half > draft")
    assert (shown := team.human.diff(task)).files[0].path == "draft" and not shown.committed
    runner = runner_of(sandbox)
    if how == "kill":
        kill(runner)
    else:
        if how == "freeze":
            runner.suspend()
        team.human.cancel(task)
    ended(team, task)
    [job] = team.human.jobs().jobs
    assert job.changes == f"Committed on {job.branch}: draft (+1 -0)." and not count_running(sandbox, "sleep")
    assert sandbox.run("git", "show", f"{job.branch}:draft").stdout == "half\n"
    shown = team.run("tasks", task).stdout
    assert shown.count(job.changes) == 1 and (how == "kill" or "cancelled by the human" in shown)
    until(lambda: not job_processes(sandbox))
    assert f"prune {task} --force" in team.run("prune").stdout
    assert "Name the tasks" in team.run("prune", "--force", check=False).stderr
    assert "Removed" in team.run("prune", task, "--force").stdout and not Path(job.worktree).exists()


@pytest.mark.parametrize("how", ["cancel", "time limit"])
def test_a_slow_setup_is_ended_and_leaves_no_worktree(team, sandbox, how):
    team.configure("[jobs]\ntime_limit = " + ("2" if how == "time limit" else "inf"))
    team.run("settings", "--setup", "touch partial; sleep 600")
    sandbox.script("claude", "exit 1")
    task = spawn(team, "Work")
    if how == "cancel":
        until(lambda: count_running(sandbox, "sleep"))
        team.human.cancel(task)
    assert ended(team, task).status == ("cancelled" if how == "cancel" else "timeout")
    until(lambda: not job_processes(sandbox))
    assert "agent-bridge" not in sandbox.run("sh", "-c", "git branch; ls .agent-bridge/worktrees").stdout
    assert os.listdir(sandbox.project / ".agent-bridge/worktrees") == [".gitignore"]


def test_a_diff_of_any_size_comes_page_by_page_with_its_secrets_masked(team, sandbox):
    (sandbox.tmp / "key").write_text(KEY)
    task = at_work(team, sandbox, f"seq -f 'é%g' 9000 > big; cp {sandbox.tmp}/key key; git mv README.md 'a b'")
    team.human.cancel(task)
    ended(team, task)
    listed = team.human.diff(task, limit=0)
    assert [(each.old_path, each.path, each.added) for each in listed.files] == [
        ("README.md", "a b", 0),
        ("big", "big", 9000),
        ("key", "key", 22),
    ]
    reader, cursor, lines = team.mcp("reader"), {}, []
    while True:
        page = reader.call("read", ref=f"diff:{task}:big", **cursor)
        lines += re.findall(r"\+é(\d+)", page)
        if not (more := re.search(r'cursor="(\d+)"', page)):
            break
        cursor = {"cursor": more[1]}
    assert lines == [str(number) for number in range(1, 9001)]
    offset, text = 0, ""
    while offset is not None:
        page = team.human.diff(task, file="key", offset=offset, limit=300)
        offset, text = page.next, text + page.patch
    assert "[secret]" in text and "MIIEow" not in text
    assert "did not change" in team.run("diff", task, "--file", "other", check=False).stderr


def test_a_job_starts_after_another_with_its_work_and_is_told_of_a_failed_setup(claude, team, sandbox, model):
    team.run("settings", "--setup", "echo no network; exit 3", "--allow", "cp *")
    model.on("Go first", Shell("cp README.md first"), Say("First answer."))
    model.on("Go second", Call("read", ref="t1"), Shell("cp first second"), Say("Second answer."))
    first = spawn(team, "Go first")
    second = ended(team, spawn(team, "Go second", "--after", first))
    assert second.result.startswith("Second answer.\n\nThe setup command") and "second (+1 -0)" in second.result
    assert [each.path for each in team.human.diff(second.id).files] == ["second"]
    assert "no network" in model.wait("Go second").text
    assert set(model.requests[-1].roles("First answer.")) == {"tool"}
    branch = team.human.jobs(second.id).jobs[0].branch
    assert sandbox.run("git", "log", "-2", "--format=%s", branch).stdout == "Go second\nGo first\n"
