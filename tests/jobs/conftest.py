import pytest

from tests.jobs.settings import allow_everything
from tests.rig.clients import CLIENTS


@pytest.fixture(params=CLIENTS)
def client(request, sandbox, model, team):
    """Each real client, installed as usual and set to allow everything."""
    made = CLIENTS[request.param](sandbox, model)
    team.run("install", made.name, "--yes")
    allow_everything(made)
    return made
