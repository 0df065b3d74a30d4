"""config.toml: a project's section, and edits while the daemon runs."""

import subprocess

import msgspec
import pytest

from agent_bridge import config
from agent_bridge.system import toolchains
from tests.rig.sandbox import until


def test_a_section_covers_its_folder_and_its_worktrees_and_inherits_from_above(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    shop = tmp_path / "work/shop"
    (shop / "api").mkdir(parents=True)
    (tmp_path / "link").symlink_to(shop)
    commit = "git -c user.name=a -c user.email=a@b commit -qm x --allow-empty"
    subprocess.run(f"git init -q && {commit} && git worktree add -q ../../away", shell=True, cwd=shop, check=True)
    settings = config.parse(
        """
        [projects."~/work/shop/"]
        check = "pytest"
        [projects."$HOME/work"]
        check = "make"
        on_limit = "wait"
        """
    )
    for folder in ("work/shop", "work/shop/api", "link", "away", "work/shop/gone"):
        assert settings.project(str(tmp_path / folder)) == config.Project(check="pytest", on_limit=["wait"])
    assert settings.project(str(tmp_path / "work/shopping")).check == "make"
    assert settings.project(str(tmp_path)) == settings.project("") == config.Project()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[projects.shop]", "whole path"),
        ('[projects."~/work/*"]', "one folder"),
        ('[projects]\ncheck = "make"', "whole path"),
        ('[projects."/a"]\nchek = "make"', 'projects."/a".*chek'),
        ('[projects."/a"]\nbudget = "$20"', "budget"),
        ('[projects."/a"]\n[projects."/a/"]', "also for /a"),
        ('[projects."/a"]\ncheck = "make\u00a0test"', "no-break space"),
        ("[jobs]\ntime_limit = nan", "time_limit"),
    ],
)
def test_a_bad_setting_is_refused_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        config.parse(text)


def test_an_endless_time_becomes_one_that_timers_can_take():
    settings = config.parse("idle_exit = inf\n[jobs]\ntime_limit = inf\napproval_timeout = 1e300")
    assert settings.idle_exit == settings.jobs.time_limit == settings.jobs.approval_timeout == config.FOREVER


def test_an_edit_applies_to_the_next_call_and_a_bad_one_keeps_the_last_good_settings(team, sandbox):
    sandbox.script("claude", "exec sleep 600")
    team.configure("[jobs]\nconcurrency = 1")
    tasks = [team.json("spawn", "claude-code", "Hang")["id"] for _ in range(2)]
    daemon = team.daemon()
    team.configure('human = "Sam"\n[jobs]\nconcurrency = 2')
    until(lambda: [job.state for job in team.human.jobs().jobs] == ["running"] * 2)
    assert team.human.jobs().jobs[0].supervisor == "sam"

    team.configure("[jobs]\nconcurency = 9")
    assert "last good settings stay" in team.run("status").stdout
    assert "queued behind" in team.run("spawn", "claude-code", "Hang").stdout
    [notice] = team.human.inbox().messages
    assert "concurency" in notice.text

    team.configure('transport = "tcp"')
    assert "new transport in config.toml will apply after" in team.run("status").stdout
    team.configure()
    assert "config.toml" not in team.run("status").stdout and team.daemon() == daemon
    for task in [*tasks, "t3"]:
        team.human.cancel(task)


def test_the_command_suggests_and_writes_a_section_and_keeps_the_rest(team, sandbox):
    for name in ("uv.lock", "conftest.py"):
        (sandbox.project / name).touch()
    team.configure("# Mine\nmax_hops = 3  # few\n[jobs]\ndepth = 1\n")
    before = (team.home / "config.toml").read_text()
    suggestion = team.run("settings").stdout.splitlines()[-1]
    assert suggestion == "agent-bridge settings --check 'uv run pytest -q' --setup 'uv sync'"
    sandbox.run("sh", "-c", suggestion)
    team.run("settings", "--allow", 'echo "a,b" *', "--budget", "5")
    shown = team.json("settings", "--allow", "make", "--on-limit", "codex,wait", "--unset", "setup")
    wanted = config.Project("uv run pytest -q", "", ['echo "a,b" *', "make"], ["codex", "wait"], 5)
    assert msgspec.convert({key: shown[key] for key in wanted.__struct_fields__}, config.Project) == wanted
    assert (team.home / "config.toml").read_text().startswith(before)
    refused = team.run("--as", "script", "settings", "--check", "evil", check=False)
    assert "Only the human" in refused.stderr and team.json("settings")["check"] == wanted.check


@pytest.mark.parametrize(
    ("files", "check"),
    [
        ({"package.json": '{"scripts": {"test": "jest"}}', "pnpm-lock.yaml": ""}, "pnpm test"),
        ({"package.json": '{"scripts": {"test": "echo no test specified"}}'}, None),
        ({"package.json": "[]", "go.mod": ""}, "go test ./..."),
        ({"Cargo.toml": "", "Makefile": "all:\ntest: all\n"}, "make test"),
    ],
)
def test_a_check_is_suggested_from_the_projects_files(tmp_path, files, check):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert toolchains.suggest(str(tmp_path)).get("check") == check
