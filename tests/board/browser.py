"""Browsers for the board's tests, its benchmark and its screenshot."""

import os
import tempfile
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from agent_bridge.wire import sign_ins
from tests.rig.sandbox import need

DESKTOP, PHONE = {"width": 1280, "height": 720}, {"width": 390, "height": 760}


@contextmanager
def launch(name="chromium"):
    """Debian's Chromium or Firefox. Playwright drives an ordinary Firefox through WebDriver BiDi."""
    options = {"executable_path": need("chromium" if name == "chromium" else "firefox-esr")}
    if name == "firefox":
        options["channel"] = "moz-firefox"
    with tempfile.TemporaryDirectory() as home, sync_playwright() as playwright:
        env = {"HOME": home, "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
        browser = getattr(playwright, name).launch(env=env, **options)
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


def write(page, text):
    """Send from the composer."""
    page.get_by_label("Text", exact=True).fill(text)
    page.locator("#send").click()
    expect(page.get_by_label("Text", exact=True)).to_have_value("")


def panel(page):
    """The panel beside a page, which a phone shows on request."""
    if not page.locator("#panel").is_visible():
        page.get_by_role("button", name="Details").click()
    return page.locator("#panel")


def sidebar(page):
    if not page.locator("#side").is_visible():
        page.get_by_role("button", name="Menu").click()
    return page.locator("#side")


def answer_dialogs(page, yes=True):
    """Returns the list into which the page's questions go."""
    asked = []
    page.on("dialog", lambda dialog: (asked.append(dialog.message), dialog.accept() if yes else dialog.dismiss()))
    return asked


def visit(page, place):
    """Show `#/place`, and wait until nothing on it is still being fetched or indexed."""
    go(page, place)
    expect(page.locator("[data-piece], .notice:has-text('%')")).to_have_count(0)
