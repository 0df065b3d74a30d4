import pytest

from tests.jobs import stage


@pytest.fixture
def lead(world):
    """An agent that may edit unasked, in the middle of a turn."""
    agent = stage.lead(world)
    agent.prompt("Ship the release")
    return agent
