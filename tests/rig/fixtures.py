"""The scripted model and the real clients as fixtures. Ask for a client before running the installer."""

import pytest

from tests.rig import extended
from tests.rig.clients import ClaudeCode, Codex, Copilot, Gemini, KimiCode, Opencode
from tests.rig.desk import Desk
from tests.rig.model import Model

# A test that asks for one of these drives a real client. Files named test_real_* and the folder real/ do too.
REAL = {"model", "client", "desk"}


def pytest_configure(config):
    config.addinivalue_line("markers", "real: drives a real client; `scripts/test --newest` runs these")
    config.addinivalue_line("markers", "quick: runs the daemon's logic in this process; under a minute in all")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=list(filter(extended.is_left_out, items)))
    items[:] = [item for item in items if not extended.is_left_out(item)]
    for item in items:
        fixtures = set(item.fixturenames)
        if hasattr(item, "callspec"):  # a parameter is listed as a fixture too
            fixtures -= set(item.callspec.params)
        if REAL & fixtures or item.path.parent.name == "real" or item.path.name.startswith("test_real_"):
            item.add_marker("real")
        # The tests of landing run git many times each.
        elif "world" in fixtures and "sandbox" not in fixtures and item.path.parent.name != "landing":
            item.add_marker("quick")


@pytest.fixture
def model():
    with Model() as scripted:
        yield scripted


@pytest.fixture
def claude(sandbox, model):
    return ClaudeCode(sandbox, model)


@pytest.fixture
def codex(sandbox, model):
    return Codex(sandbox, model)


@pytest.fixture
def opencode(sandbox, model):
    return Opencode(sandbox, model)


@pytest.fixture
def gemini(sandbox, model):
    return Gemini(sandbox, model)


@pytest.fixture
def copilot(sandbox, model):
    return Copilot(sandbox, model)


@pytest.fixture
def kimi(sandbox, model):
    return KimiCode(sandbox, model)


@pytest.fixture(scope="module")
def shared_desk():
    with Desk() as made:
        yield made


@pytest.fixture
def desk(shared_desk):
    """The tests of a file share one sandbox and its daemons, and each opens windows of its own."""
    yield shared_desk
    shared_desk.close_windows()
