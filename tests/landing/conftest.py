import pytest

from tests.landing.repo import Repo


@pytest.fixture
def repo(tmp_path):
    return Repo.create(tmp_path / "work" / "shop")
