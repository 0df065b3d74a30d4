"""Chromium for the board's tests, its benchmark and its screenshot."""

import os
import tempfile
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from agent_bridge.wire import sign_ins
from tests.rig.sandbox import need


@contextmanager
def chromium():
    program = need("chromium")
    with tempfile.TemporaryDirectory() as home, sync_playwright() as playwright:
        env = {"HOME": home, "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
        browser = playwright.chromium.launch(executable_path=program, env=env)
        yield browser
        browser.close()


def link(team):
    """What `agent-bridge board --link` prints."""
    return f"{team.human.status().url}/?link={sign_ins.new_link(team.home)}"


def sign_in(context, team):
    """A tab that shows the team's board."""
    page = context.new_page()
    page.goto(link(team))
    page.wait_for_selector("#scroll")
    return page


def go(page, place):
    """Show `#/place`, and wait until it is drawn."""
    if not page.url.endswith(f"#/{place}"):
        page.evaluate(
            "place => { window.left = document.querySelector('#scroll'); location.hash = `#/${place}` }", place
        )
        page.wait_for_function("() => !window.left.isConnected && document.querySelector('#scroll')")
