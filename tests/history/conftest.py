import pytest

from tests.history.shelf import Shelf


@pytest.fixture
def shelf(tmp_path):
    with Shelf(tmp_path) as made:
        yield made
