"""The reader keeps their place, and finds what they looked for."""

import re
from datetime import date

from playwright.sync_api import expect

from tests.board.browser import go, panel, sidebar, write
from tests.history import formats

ON_EACH_SCREEN = True


def top(locator):
    return round(locator.bounding_box()["y"])


def scroll_to(locator):
    """Scroll as a reader does, and wait until the page has heard of it."""
    locator.evaluate("""(element) => new Promise((done) => {
      element.scrollIntoView({ block: "center" });
      requestAnimationFrame(() => requestAnimationFrame(done));
    })""")


def search(page, words):
    page.get_by_label("Query").fill(words)
    page.keyboard.press("Enter")


def test_a_long_thread_opened_early_stays_whole(team, tab):
    ana, _ = team.join("ana", "bo")
    first = ana.send("bo", "start").id
    for number in range(44):
        ana.send("bo", f"reply {number}", reply_to=first)
    page = tab(team, "thread/m3")
    expect(page.locator("#m3")).to_be_in_viewport()
    page.keyboard.press("j")
    expect(page.locator("#m4")).to_be_focused()
    scroll_to(page.locator("#m45"))
    ana.send("bo", "more", reply_to=first)
    expect(page.locator("#m46")).to_be_in_viewport()
    write(page, "mine")
    expect(page.locator("#m47")).to_be_in_viewport()
    expect(page.locator(".message")).to_have_count(47)


def test_all_traffic_stays_put_through_news_and_back(team, tab):
    ana, bo = team.join("ana", "bo")
    for number in range(40):
        ana.send("bo", f"early {number}")
    page = tab(team)
    reading = page.locator("#m25")
    scroll_to(reading)
    place = top(reading)
    bo.inbox()  # the receipts above it become shorter
    ana.send("human", "Which port?", ask=True)  # a card is pinned above the feed
    for number in range(210):
        ana.send("bo", f"late {number}")
    expect(page.get_by_role("link", name="Later messages")).to_be_attached()
    assert abs(top(reading) - place) <= 2
    go(page, "docs")
    page.go_back()
    expect(reading).to_be_visible()
    assert abs(top(reading) - place) <= 2
    page.get_by_role("link", name="Later messages").click()
    expect(page.locator("#m211")).to_be_in_viewport()


def test_a_live_transcript_keeps_its_place_and_its_folds(team, tab):
    turns = [(role, f"turn {number} {role}") for number in range(25) for role in ("user", "assistant")]
    formats.claude(team.sandbox.home, turns)
    team.mcp(client="claude-code", env={"CLAUDE_CODE_SESSION_ID": formats.SESSION}).call("me", name="ana")
    page = tab(team, "transcript/ana?tools=1")
    step = page.locator(f"#{page.locator('.step').nth(5).get_attribute('id')}")
    scroll_to(step)
    step.locator("summary").click()
    place = top(step)
    formats.claude(team.sandbox.home, [("user", "go on"), ("assistant", "the news")] * 5, first=60)
    expect(page.locator(".turn").last).to_contain_text("the news")
    for _ in range(2):
        expect(step.locator("pre")).to_be_visible()
        assert abs(top(step) - place) <= 2
        go(page, "docs")
        page.go_back()

    page.get_by_role("link", name="Conversation").click()
    expect(page.locator(".step")).to_have_count(0)
    page.get_by_role("link", name="Earlier").click()
    expect(page.get_by_role("link", name="Later")).to_be_in_viewport()
    page.get_by_role("link", name="Earlier").click()
    expect(page.locator(".turn").first).to_contain_text("turn 0 user")
    expect(page.get_by_role("link", name="Earlier")).to_have_count(0)


def test_a_hit_opens_with_its_phrase_in_view(team, tab):
    filler = "Some words about the purple matter.\n\n" * 2000
    long = f"{filler}A purple **quokka** was here.\n\n{filler}"
    formats.claude(team.sandbox.home, [("user", long), *[("assistant", "Later words")] * 30])
    team.human.save("Zoo", long, context="Animals")
    team.join("ana").send("human", long)
    page = tab(team, "search")
    search(page, "purple quokka")
    expect(page.locator(".hit")).to_have_count(3)
    for kind in ("document", "mail", "transcript"):
        page.locator(".hit", has_text=kind).click()
        expect(page.locator(".prose strong mark")).to_be_in_viewport()
        expect(page.locator(".prose mark")).to_have_text(["purple", "quokka"])
        if kind != "transcript":
            page.go_back()
    expect(page.get_by_role("link", name="Earlier")).to_have_count(0)
    page.get_by_role("link", name="With tools").click()
    expect(page.locator(".step").first).to_be_attached()
    expect(page.locator(".prose strong mark")).to_be_in_viewport()


def test_search_is_fresh_tells_hits_apart_filters_and_opens_ids(team, tab):
    folders = [team.sandbox.repository(f"{owner}/backend") for owner in ("shop", "blog")]
    years = [-n * 365 * 8640 for n in (1, 2)]  # in steps of ten seconds
    for folder, session, first in zip(folders, (formats.SESSION, formats.OTHER), years, strict=True):
        formats.claude(
            team.sandbox.home, [("user", "a wombat"), ("assistant", "ok")], session, folder=folder, first=first
        )
        team.mcp(folder.parent.name, cwd=folder).call("who")
    page = tab(team, "search?q=wombat")
    expect(page.locator(".hit")).to_have_count(2)
    assert {re.search(r"\d{4}", each)[0] for each in page.locator(".hit time").all_inner_texts()} == {"2024", "2025"}
    assert set(page.locator(".hit .tag").all_inner_texts()) == {"shop/backend", "blog/backend"}
    expect(page.locator("#sidebar summary")).to_have_text(["blog/backend", "shop/backend"])

    task = team.human.delegate("shop", "Feed the wombat", topic="wombats").id
    search(page, "wombat")
    expect(page.locator(".hit")).to_have_count(3)
    expect(page.locator(".notice .tag")).to_have_text(["wombats"])
    page.get_by_label("Project").select_option(label="blog/backend")
    expect(page.locator(".hit .tag")).to_have_text(["blog/backend"])
    for options, hits in ((f"since={date(2025, 1, 1)}", 2), ("until=2024-12-31", 1), (f"who={formats.SESSION}", 1)):
        go(page, f"search?q=wombat&{options}")
        expect(page.locator(".hit")).to_have_count(hits)
    go(page, "search?q=listing")
    expect(page.get_by_text("No hits")).to_be_visible()
    page.get_by_label("Tool output").check()
    page.locator(".hit").first.click()
    expect(page.locator(".step mark")).to_be_in_viewport()

    sidebar(page).get_by_label("Search everything").fill(task.upper())
    page.keyboard.press("Enter")
    expect(page.locator(".title")).to_have_text("Feed the wombat")
    sidebar(page).get_by_role("link", name="All topics").click()
    expect(page.locator(".row")).to_contain_text("wombats")


def test_a_document_shows_its_raw_text_and_what_changed(team, tab):
    steps = [f"{number}. Step **{number}** of src/*.py" for number in range(1, 701)]
    team.human.save("Plan", "Nothing yet", context="Shop")
    team.human.save("Plan", "\n".join(steps), context="Shop")
    team.human.save("Plan", "\n".join(steps).replace("Step **350**", "Skip **350**"), context="Shop")
    page = tab(team, "doc/d1")
    # A number is drawn in its list's padding, and is clipped if that is too narrow.
    assert page.locator(".long ol").evaluate("(list) => parseFloat(getComputedStyle(list).paddingLeft)") > 35
    page.get_by_role("link", name="Raw").click()
    expect(page.locator(".long pre")).to_contain_text("700. Step **700** of src/*.py")
    page.get_by_role("link", name="Changes").click()
    expect(page.locator(".removed code")).to_have_text("350. Step **350** of src/*.py")
    expect(page.locator(".added b")).to_have_text("ki")
    page.get_by_label("Compared with").select_option("1")
    expect(page.locator(".added")).to_have_count(700)
    panel(page).get_by_role("link", name="Version 1").click()
    expect(page.locator(".long")).to_have_text("Nothing yet")
