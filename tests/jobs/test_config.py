"""config.toml: a project's section, and edits while the daemon runs."""

import subprocess

import pytest

from agent_bridge import config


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
        ("[jobs]\ntime_limit = nan", "time_limit"),
    ],
)
def test_a_bad_setting_is_refused_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        config.parse(text)


def test_an_endless_time_becomes_one_that_timers_can_take():
    settings = config.parse("idle_exit = inf\n[jobs]\ntime_limit = inf\napproval_timeout = 1e300")
    assert settings.idle_exit == settings.jobs.time_limit == settings.jobs.approval_timeout == config.FOREVER
