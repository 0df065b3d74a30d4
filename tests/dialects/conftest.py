import pytest

from tests.dialects.speaker import Speaker


@pytest.fixture
def speak(team):
    """Connect a session that has one dialect's tools."""
    return lambda dialect, name=None, **options: Speaker(team, dialect, name, **options)
