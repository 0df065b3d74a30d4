import pytest

from tests.landing.repo import Repo, set_check


@pytest.fixture
def repo(tmp_path):
    return Repo.create(tmp_path / "work" / "shop")


@pytest.fixture
def lead(world, repo):
    """An agent in the main checkout that may edit unasked."""
    agent = world.agent("lead", folder=repo.root)
    agent.event("info", access="edit")
    agent.prompt()
    return agent


@pytest.fixture
def checked(world, repo, tmp_path):
    """Sets a check that fails on a file called `bad`, or on `left` and `right` together. Returns its list of runs."""
    log = tmp_path / "checks.log"
    log.touch()
    rule = "if test -e bad || (test -e left && test -e right); then echo FAILED test_shop; exit 1; fi"
    set_check(world, repo, f"git rev-parse HEAD >> {log}; {rule}")
    return lambda: log.read_text("utf-8").split()
