import os

import pytest
from hypothesis import HealthCheck, settings

from tests.rig.sandbox import INHERITED, Sandbox

pytest_plugins = ["tests.rig.fixtures"]

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


def pytest_configure(config):
    """The test process runs the product too, so it keeps no more of the machine's environment than a sandbox."""
    import tempfile

    kept = (*INHERITED, "PATH", "CI", "TERM", "LANG", "COLUMNS")
    for name in [name for name in os.environ if name not in kept and not name.startswith("PYTEST_")]:
        del os.environ[name]
    scratch = tempfile.TemporaryDirectory(prefix="ab-home")
    config.add_cleanup(scratch.cleanup)
    os.environ["HOME"] = os.environ["USERPROFILE"] = scratch.name


@pytest.fixture
def sandbox():
    with Sandbox() as made:
        yield made


@pytest.fixture
def team(sandbox, monkeypatch):
    """A real daemon in the sandbox, and ways to join it."""
    from tests.team import Team

    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(sandbox.home))
    monkeypatch.chdir(sandbox.project)
    with Team(sandbox) as made:
        yield made


@pytest.fixture
def world(tmp_path):
    """The daemon's logic in this process, on a clock that the test moves."""
    from tests.world import World

    with World(tmp_path) as made:
        yield made
