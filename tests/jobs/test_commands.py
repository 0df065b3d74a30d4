"""Which commands a job runs unasked."""

import random
import shlex
import subprocess

import pytest

from agent_bridge.core.jobs.commands import matches, only_looks, unwrapped


@pytest.mark.parametrize(
    ("pattern", "command"),
    [
        ("pytest *", "pytest"),
        ("pytest *", "pytest -q tests/é.py::test_x[1] -k 'a and (b or c)' -m \"not slow\""),
        ("pytest *", "/bin/bash -lc 'pytest -q'"),
        ("pytest *", "/usr/bin/zsh -c \"pytest -k 'a b'\""),
        ("pytest * 2>&1 | tail *", "pytest -q 2>&1 | tail -5"),
        ("make && make test", "make && make test"),
        ("npm run test:*", "npm run test:unit"),
    ],
)
def test_a_pattern_matches(pattern, command):
    assert matches(pattern, unwrapped(command))


@pytest.mark.parametrize(
    "command",
    [
        *("pytest; x", "pytest -q && x", "pytest | x", "pytest & x", "pytest -q\nx", "pytest -q\rx", "pytestx"),
        *("pytest $(x)", "pytest `x`", 'pytest "$(x)"', "pytest $X", "pytest <(x)", "pytest > x", "pytest 2>&1"),
        *("pytest #'\nx\n'", "pytest \\' ; x \\'", "pytest *(e:x:)", "X=1 pytest", "pytest '\u2019; x; \u2018'"),
        *("./bash -lc pytest", "bash -lc 'pytest; x'", "bash -lc pytest; x", "bash -lc \"pytest '$(x)'\""),
    ],
)
def test_a_pattern_matches_nothing_that_it_does_not_spell_out(command):
    assert not matches("pytest *", unwrapped(command))


def test_whatever_matches_is_one_call_to_a_real_shell(tmp_path):
    pieces = [*"'\"\\$`#;&|<>(){}\n *!a", "'", '"', " ", "$(other)", "; other ", " other "]
    patterns = ["tool *", 'tool "*"', "tool '*'", "tool $*", "tool \\*", "tool * -k *", "tool # *"]
    dice, matched = random.Random(1), set()
    for _ in range(60_000):
        pattern = dice.choice(patterns)
        command = pattern.replace("*", "".join(dice.choices(pieces, k=dice.randint(1, 6))))
        if matches(pattern, command):
            matched.add(command)
    script = "tool() { echo tool; }; other() { echo other >&3; }; exec 3>&1\n"
    script += "\n".join(f"eval {shlex.quote(command)}" for command in matched)
    done = subprocess.run(["bash"], input=script, cwd=tmp_path, capture_output=True, text=True)
    assert len(matched) > 200 and set(done.stdout.split()) == {"tool"} and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "command",
    [
        "git log --oneline -5 main..HEAD",
        "git --no-pager show HEAD~1:src/a.py",
        "git diff a...b -- '*.py'",
        "git branch",
    ],
)
def test_looking_at_commits(command):
    assert only_looks(command)


@pytest.mark.parametrize(
    "command",
    [
        *("git", "git commit -m x", "git branch new", "git -c core.pager=x log", "git -C /other log", "git log | sh"),
        *("git diff --output=x", "git diff --outp=x", "git diff '--output' x", "git diff --ext-diff", "git diff *"),
        *("git diff /etc/a b", "git diff a/../../x b", "git diff ~/x b", "git diff --no-index a b", "git log > x"),
        *("git diff -O/etc/a", "git blame --contents x a", "git blame -S/etc/a b", "git log --help"),
    ],
)
def test_more_than_looking(command):
    assert not only_looks(command)
