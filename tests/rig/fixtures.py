"""The scripted model and the real clients as fixtures. Ask for a client before running the installer."""

import pytest

from tests.rig.clients import ClaudeCode, Codex, Copilot, Gemini, KimiCode, Opencode
from tests.rig.desk import Desk
from tests.rig.model import Model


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
