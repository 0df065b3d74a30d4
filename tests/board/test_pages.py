"""The board in a real browser."""

import re

from playwright.sync_api import expect

from tests.board.browser import go, write
from tests.history import formats
from tests.link.conftest import Nats
from tests.rig.desk import word
from tests.rig.script import Call, Hold, Say, Shell, Write
from tests.team import Team


def test_sending_replying_and_receipts(team, tab):
    ana, bo = team.join("ana", "bo")
    page = tab(team)
    page.locator("#sidebar .person", has_text="ana").click()
    expect(page.locator("[name=to]")).to_have_value("ana")
    expect(page.get_by_label("Text", exact=True)).to_be_focused()
    page.get_by_label("Priority").select_option("urgent")
    write(page, "rebase **first**")
    expect(page.locator("#m1 .prose strong")).to_have_text("first")
    expect(page.locator("#m1 .receipt")).to_contain_text("Queued: it cannot be woken")
    (mail,) = ana.inbox().messages
    assert (mail.text, mail.human, mail.priority) == ("rebase **first**", True, "urgent")
    expect(page.locator("#m1 .receipt")).to_have_text("Delivered")

    answer = ana.send(text="done", reply_to="m1").id
    page.locator(f"#{answer}").hover()
    page.get_by_role("button", name="Reply", exact=True).click()
    write(page, "thanks")
    assert [(each.reply_to, each.priority) for each in ana.inbox().messages] == [(answer, "normal")]

    page.get_by_role("button", name="Everyone").click()
    write(page, "lunch")
    assert [(each.to, each.text) for each in bo.inbox().messages] == [("all", "lunch")]

    page.locator("[name=to]").fill("anna")
    page.get_by_label("Text", exact=True).fill("kept")
    page.keyboard.press("Enter")
    expect(page.locator("#toast")).to_contain_text("Nearest: ana")
    page.reload()
    expect(page.get_by_label("Text", exact=True)).to_have_value("kept")
    expect(page.locator("[name=to]")).to_have_value("anna")


def test_mail_arrives_live_and_only_opening_ones_own_reads_it(team, tab):
    ana, bo = team.join("ana", "bo")
    page = tab(team)
    theirs, mine = ana.send("bo", "for bo", topic="a/b?c").id, ana.send("human", "for you").id
    expect(page.locator(".message .prose")).to_have_text(["for bo", "for you"])
    expect(page).to_have_title(re.compile(r"^\(1\)"))
    page.locator("#sidebar").get_by_text("a/b?c").click()
    expect(page.locator(".message .prose")).to_have_text(["for bo"])
    for place in ("session/bo", f"thread/{theirs}"):
        go(page, place)
    assert [each.id for each in team.human.inbox(peek=True).messages] == [mine]

    page.keyboard.type("gi")
    expect(page).to_have_title("Inbox · agent-bridge")
    assert not team.human.inbox().messages
    assert [each.id for each in bo.inbox().messages] == [theirs]


def test_what_needs_the_human_is_settled_in_place(team, tab):
    ana = team.join("ana")
    question = ana.send("human", "Which port?", ask=True).id
    page = tab(team)
    page.get_by_label("Your answer").fill("80")
    page.reload()
    page.get_by_label("Your answer").press("End")
    chore = ana.delegate("human", "Sign the release").id
    expect(page.locator(".need")).to_have_count(2)
    page.keyboard.type("80\n")  # an update has taken neither the draft nor the focus
    expect(page.locator(".need")).to_have_count(1)
    assert [(each.reply_to, each.text) for each in ana.inbox().messages] == [(question, "8080")]

    page.get_by_role("button", name="Reject").click()
    expect(page.locator("#pinned")).to_have_count(0)
    assert ana.tasks([chore]).tasks[0].status == "rejected"


def test_tasks_are_given_followed_reassigned_and_cancelled(team, tab):
    ana, _ = team.join("ana", "bo")
    first = team.human.delegate("ana", "Add the table").id
    page = tab(team, "tasks")
    page.keyboard.press("t")
    page.keyboard.type("ana\n")
    page.get_by_label("After these tasks").fill(first)
    write(page, "Add the endpoint")
    expect(page.locator("#tasks-pending")).to_contain_text(f"after {first}")
    expect(page.locator(".graph .name")).to_have_text(["Add the table", "Add the endpoint"])
    ana.report(first, "working", progress=40, note="Halfway")
    expect(page.locator("#tasks-working")).to_contain_text("40%")

    page.locator(f"#{first}").click()
    expect(page.locator(".timeline")).to_contain_text("Halfway")
    (team.sandbox.project / "table.sql").write_text("create table")
    ana.report(first, "done", note="It is `in`.")
    expect(page.locator(".result .prose")).to_have_text("It is in.")
    expect(page.locator(".evidence")).to_contain_text("table.sql")

    page.locator(".graph").get_by_text("Add the endpoint").click()
    page.get_by_label("A session or line").fill("bo")
    page.keyboard.press("Enter")
    expect(page.locator(".byline")).to_contain_text("bo")
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Cancel task").click()
    expect(page.locator(".byline")).to_contain_text("Cancelled")
    assert [(each.to, each.status) for each in team.human.tasks(["t2"]).tasks] == [("bo", "cancelled")]


def test_a_session_is_renamed_linked_grouped_and_paused(team, tab):
    team.mcp("ana").call("who")
    page = tab(team, "session/ana")
    for label, text, shown in (("Name", "api", "api"), ("Line", "backend", "backend"), ("Group", "crew", "crew")):
        page.get_by_label(label, exact=True).fill(text)
        page.keyboard.press("Enter")
        expect(page.locator("#sidebar").get_by_text(shown, exact=True)).to_be_visible()
    page.get_by_label("Copy the name").click()
    assert page.evaluate("navigator.clipboard.readText()") == "api"
    page.get_by_role("button", name="Pause wakes").click()
    expect(page.get_by_role("button", name="Resume wakes")).to_be_visible()
    assert [(each.name, each.line, each.paused) for each in team.human.who().sessions] == [("api", "backend", True)]
    go(page, "needs")
    page.get_by_role("button", name="Resume wakes").click()
    expect(page.get_by_text("Nothing needs you")).to_be_visible()


def test_a_tab_outlives_its_daemon_and_misses_nothing(team, tab):
    ana = team.join("ana")
    page = tab(team, "session/ana")
    team.run("stop")
    expect(page.locator("#lost")).to_contain_text("Connection lost")
    page.get_by_label("Text", exact=True).fill("typed meanwhile")
    page.keyboard.press("Enter")
    expect(page.locator("#toast")).to_contain_text("What you wrote is kept")

    page.context.set_offline(True)
    texts = [f"number {number}" for number in range(35)]
    for text in texts:
        ana.send("human", text)
    page.context.set_offline(False)
    expect(page.locator("#lost")).to_contain_text("signed out")
    tab(team).close()
    expect(page.locator("#lost")).to_be_hidden()
    expect(page.locator(".message .prose")).to_have_text(texts[5:])
    expect(page.locator("#m35")).to_be_in_viewport()

    # The daemon takes the message, and its answer is lost on the way.
    page.route("**/api/send", lambda route: (route.fetch(), route.abort()), times=1)
    page.locator("#send").click()
    expect(page.locator("#m36")).to_be_visible()
    page.locator("#send").click()
    expect(page.get_by_label("Text", exact=True)).to_have_value("")
    assert [each.text for each in ana.inbox().messages] == ["typed meanwhile"]

    page.get_by_text("Earlier messages").click()
    expect(page.locator(".message .prose")).to_have_text(texts[:6])


def test_a_reader_who_has_scrolled_up_keeps_their_place(team, tab):
    ana, _ = team.join("ana", "bo")
    for number in range(30):
        ana.send("bo", f"early {number}")
    page = tab(team)
    page.locator("#m1").scroll_into_view_if_needed()
    expect(page.locator("#latest")).to_be_visible()
    ana.send("bo", "late")
    expect(page.locator("#m31")).to_be_attached()
    expect(page.locator("#m1")).to_be_in_viewport()
    page.locator("#latest").click()
    expect(page.locator("#m31")).to_be_in_viewport()


def test_keys_the_theme_and_a_tab_in_the_background(team, tab):
    ana, _ = team.join("ana", "bo")
    first, _ = ana.send("bo", "one").id, ana.send("bo", "two")
    page = tab(team)
    page.keyboard.type("kkrme too\n")
    assert [(each.reply_to, each.text) for each in ana.inbox(wait=20).messages] == [(first, "me too")]
    page.keyboard.press("Escape")
    page.keyboard.press("]")
    expect(page.get_by_role("heading", level=1)).to_have_text("ana")

    page.get_by_label("Light or dark").click()
    page.reload()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    expect(page.locator(".message")).to_have_count(3)
    show = """hidden => {
        Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    page.evaluate(show, True)
    unseen = ana.send("human", "unseen").id
    expect(page).to_have_title("(1) ana · agent-bridge")
    assert [each.id for each in team.human.inbox(peek=True).messages] == [unseen]
    page.evaluate(show, False)
    expect(page.locator(f"#{unseen}")).to_be_visible()
    expect(page).to_have_title("ana · agent-bridge")


def test_the_bell_rings_in_a_browser_that_asks_for_it(team, tab):
    for program in ("notify-send", "canberra-gtk-play", "osascript"):
        team.sandbox.script(program, "")
    (team.home / "config.toml").write_text("port = 0")
    team.run("status")
    page = tab(team)
    page.evaluate("""() => void (window.Notification = class {
        static permission = "granted";
        static requestPermission() {}
        constructor(_, { body }) { document.body.dataset.rung = body; }
    })""")
    page.get_by_role("button", name="Bell on").click()
    page.get_by_label("Ring in this browser too").check()
    team.join("ana").send("human", "Which port?", ask=True)
    expect(page.locator("body")).to_have_attribute("data-rung", "ana has a question for you (m1)")
    page.locator("#bell-on").click()
    expect(page.locator("#bell-state")).to_have_text("Bell off")


def test_search_leads_to_a_transcript_that_grows_live(team, tab):
    formats.claude(team.sandbox.home, [("user", "why is it flaky?"), ("assistant", "the quokka races")])
    team.mcp(client="claude-code", env={"CLAUDE_CODE_SESSION_ID": formats.SESSION}).call("who")
    team.human.save("Zoo", "a quokka", context="first")
    team.human.save("Zoo", "a wombat", context="second")
    page = tab(team, "doc/d1")
    expect(page.locator(".prose.long")).to_have_text("a wombat")
    page.locator("#panel").get_by_text("Version 1").click()
    expect(page.locator(".prose.long")).to_have_text("a quokka")

    go(page, "search?q=(&regex=1")
    expect(page.get_by_text("That search cannot run")).to_be_visible()
    page.keyboard.type("/races\n")
    page.locator(".hit", has_text="the quokka races").click()
    page.get_by_role("link", name="With tools and thinking").click()
    expect(page.locator(".step", has_text="pondering")).to_be_visible()
    formats.claude(team.sandbox.home, [("user", "then fix it")], first=5)
    expect(page.locator(".turn.user").last).to_contain_text("then fix it")


def test_a_session_of_another_machine_is_listed_and_written_to(team, tab):
    with Team(team.sandbox, team.sandbox.root / "b") as other:
        nats, bo = Nats(team.sandbox), other.join("bo")
        nats.link(team, "a")
        nats.link(other, "b")
        page = tab(team)
        page.locator("#sidebar details", has_text="project on b").get_by_text("bo@b").click()
        expect(page.locator("[name=to]")).to_have_value("bo@b")
        write(page, "hello there")
        assert [each.text for each in bo.inbox(wait=20).messages] == ["hello there"]
        expect(page.locator(".receipt")).to_have_text("Delivered")
        page.get_by_role("link", name="Transcript").click()
        expect(page.locator(".empty")).to_contain_text("allow")


MARKUP = """"'></textarea><b id=planted>x</b><img src=/planted onerror=alert(1)>{{7*7}}"""
MARKDOWN = f"""{MARKUP} \u202eend

<script>alert(1)</script> [a](javascript:alert(1)) [b](/note) ![c](http://127.0.0.1:1/c.png) <data:text/html,x>

```{MARKUP}
{MARKUP}
```

```python
"{MARKUP}
```"""


def test_markup_in_any_field_stays_text_and_no_page_outgrows_a_phone(team, tab):
    folder = team.sandbox.repository("<b id=planted>")
    team.sandbox.run("git", "checkout", "-b", "<i/id=planted>", cwd=folder)
    formats.claude(team.sandbox.home, [("user", MARKDOWN), ("assistant", MARKDOWN)], folder=folder)
    agent = team.mcp(client="claude-code", env={"CLAUDE_CODE_SESSION_ID": formats.SESSION}, cwd=folder)
    agent.call("me", name="ana", status=MARKUP)
    team.mcp(client=MARKUP).call("group", name="crew", add=["ana"])
    agent.call("send", to="human", text=MARKDOWN + "w" * 5000, topic=MARKUP, ask=True)
    team.human.send("#crew", MARKDOWN, reply_to="m1")
    agent.call("send", to="human", text=MARKDOWN, ask=True)
    team.human.delegate("ana", MARKDOWN, deliverable=MARKUP, topic=MARKUP)
    team.human.delegate("ana", MARKDOWN, after=["t1"])
    agent.call("report", task="t1", status="blocked", note=MARKDOWN)
    agent.call("save", title=MARKUP, body=MARKDOWN, context=MARKDOWN)
    agent.call("spawn", client="codex", prompt=MARKDOWN, access="edit")
    team.human.ack("d1", note=MARKUP)

    page = tab(team)
    page.on("dialog", lambda dialog: page.close())
    page.set_viewport_size({"width": 360, "height": 700})
    places = ["needs", "", "inbox", "thread/m1", "message/m1", "group/crew", "session/ana", "transcript/ana?tools=1"]
    places += [
        "sessions",
        "jobs",
        "task/t3",
        "tasks",
        "task/t1",
        "task-mail/t1",
        "docs",
        "doc/d1",
        "topics",
        "thread/m1?raw=1",
        "doc/d1?raw=1",
        "search?q=planted",
    ]
    for place in [*places, *(f"{each}{MARKUP}" for each in ("topic/", "session/", "search?q=")), "cost"]:
        go(page, place)
        if place != "cost":
            expect(page.locator("#page")).to_contain_text("<b id=planted>")
        assert not page.locator("#planted, img, body script, [onerror]").count(), place
        links = set(page.locator(".prose a[href]").evaluate_all("all => all.map(each => each.href)"))
        assert links <= {"http://127.0.0.1:1/c.png"}, place
        assert "\u202e" not in page.content(), place
        assert page.locator("#scroll").evaluate("each => each.scrollWidth <= each.clientWidth"), place
    page.get_by_label("Menu").click()
    expect(page.locator("#sidebar")).to_contain_text("<i/id=planted>")


def test_a_job_is_started_watched_and_approved(claude, model, team, tab):
    team.run("status")  # a job from the board has the daemon's variables, which must be the sandbox's
    project, thinking = team.sandbox.project, Hold()
    model.on("Make a note", Write(project / "note", f"{MARKUP}\n"), Shell("mkdir second"))
    model.on("Not that one", thinking, Say("The note is made."))
    page = tab(team, "jobs")
    page.get_by_role("button", name="New job").click()
    page.get_by_label("Access").select_option("ask")
    page.get_by_label("Folder").fill(str(project))
    write(page, "Make a note")
    page.locator(".job", has_text="Needs approval").click()
    expect(page.locator(".request .gi").last).to_have_text(f"+{MARKUP}")
    assert not (project / "note").exists()
    page.get_by_role("button", name="Allow").click()
    expect(page.locator(".request").first).to_contain_text("mkdir second")
    task = page.url.partition("#/")[2]

    go(page, "needs")
    page.get_by_label("Reason").fill("Not that one")
    page.get_by_role("button", name="Deny").click()
    thinking.reached()
    go(page, task)
    expect(page.locator("#output")).to_contain_text("mkdir second")
    thinking.release()
    expect(page.locator(".result")).to_contain_text("The note is made.")
    assert (project / "note").exists() and not (project / "second").exists()


def test_a_message_typed_on_the_board_wakes_a_real_claude_code(desk, tab):
    window, text, answer = desk.open("claude-code"), word("board"), word("heard")
    desk.model.on(text, Call("send", to="human", text=answer))
    page = tab(desk.team)
    page.locator("#sidebar .person", has_text=window.name).click()
    expect(page.locator("[name=to]")).to_have_value(window.name)
    write(page, text)
    assert "the human" in desk.model.wait(text, session=window.session).text
    expect(page.locator(".message .prose")).to_have_text([text, answer])
    expect(page.locator(".message .receipt").first).to_have_text("Delivered")
    page.get_by_role("link", name="Transcript").click()
    expect(page.locator(".turn.peer")).to_contain_text(text)
    go(page, "cost")
    expect(page.locator(".row", has_text=window.name).locator(".amount")).to_have_text(["1", re.compile(r"^[1-9]")])
