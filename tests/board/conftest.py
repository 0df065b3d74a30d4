import http.client
import json
from urllib.parse import urlsplit

import pytest


class Http:
    """Plain requests to the team's own daemon, with the token unless told otherwise."""

    def __init__(self, team):
        self.url = team.human.status().url
        self.token = (team.home / "token").read_text()

    def begin(self, method, path, body=None, token=True, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        connection = http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=30)
        body = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method, path, body, headers | ({"Authorization": f"Bearer {self.token}"} if token else {}))
        return connection

    def request(self, *arguments, **options):
        connection = self.begin(*arguments, **options)
        response = connection.getresponse()
        response.text = response.read().decode()
        connection.close()
        return response

    def call(self, operation, body=None, status=200, **options):
        response = self.request("POST", f"/api/{operation}", body, **options)
        assert response.status == status, response.text
        return json.loads(response.text)


@pytest.fixture
def web(team):
    return Http(team)
