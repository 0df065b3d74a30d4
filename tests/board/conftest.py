import http.client
import json
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.board.browser import DESKTOP, PHONE, go, launch, sign_in
from tests.rig import extended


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

    def open_link(self, link):
        """The headers that the browser then sends, or None if it was not signed in."""
        response = self.request("GET", link.removeprefix(self.url), token=False)
        if "set-cookie" not in response.headers:
            return None
        assert "HttpOnly" in response.headers["set-cookie"]
        key = response.headers["location"].removeprefix("/#key=")
        return {"Cookie": response.headers["set-cookie"].split(";")[0], "X_Board_Key": key}


@pytest.fixture
def web(team):
    return Http(team)


SCREENS = {"chromium-desktop": ("chromium", DESKTOP), "firefox-phone": ("firefox", PHONE)}
if extended.IS_ON:
    SCREENS |= {"chromium-phone": ("chromium", PHONE), "firefox-desktop": ("firefox", DESKTOP)}


def pytest_generate_tests(metafunc):
    """A module that sets `ON_EACH_SCREEN` runs in both browsers and at both sizes."""
    if getattr(metafunc.module, "ON_EACH_SCREEN", False) and "screen" in metafunc.fixturenames:
        metafunc.parametrize("screen", SCREENS.values(), ids=SCREENS, indirect=True, scope="module")


@pytest.fixture(scope="module")
def screen(request):
    return getattr(request, "param", SCREENS["chromium-desktop"])


# Not for the whole session: while Playwright runs, this thread can run no other event loop.
@pytest.fixture(scope="module")
def browser(screen):
    expect.set_options(timeout=20_000)
    with launch(screen[0]) as launched:
        yield launched


@pytest.fixture
def tab(browser, screen):
    """Opens a team's board. A script that fails, or a request that leaves for another origin, fails the test."""
    faults, urls = [], []
    name, size = screen
    permissions = ["clipboard-read", "clipboard-write"] if name == "chromium" else None
    context = browser.new_context(viewport=size, permissions=permissions)
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
    context.on("request", lambda request: request.url.startswith(tuple(urls)) or faults.append(request.url))

    def open_tab(team, place=""):
        urls.append(f"{team.human.status().url}/")
        page = sign_in(context, team)
        go(page, place)
        return page

    yield open_tab
    context.close()
    assert not faults
