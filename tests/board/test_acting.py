"""What a click or a key does on the board is what the human meant, and the board says truly what happened."""

import re

from playwright.sync_api import expect

from tests.board.browser import answer_dialogs, go, panel, sidebar, write
from tests.rig.sandbox import until

ON_EACH_SCREEN = True
# The moment in which a moved button is deaf then lasts until the test ends it, however slow the machine is.
HOLD_THE_MOMENT = """() => {
  const animate = Element.prototype.animate;
  Element.prototype.animate = function (...given) { animate.apply(this, given).pause(); };
}"""


def test_a_second_click_does_not_land_on_the_card_that_slid_under_it(team, tab):
    ana = team.join("ana")
    for prompt in ("make", "rm -rf build"):
        ana.spawn("codex", prompt, access="edit")
    page = tab(team, "needs")
    allow = page.get_by_role("button", name="Allow", exact=True)
    allow.first.click(trial=True)
    box = allow.first.bounding_box()
    page.evaluate(HOLD_THE_MOMENT)
    spot = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.dblclick(*spot)
    expect(allow).to_have_count(1)
    assert allow.bounding_box() == box
    page.mouse.click(*spot)
    page.evaluate("document.getAnimations().forEach((each) => each.finish())")
    page.get_by_role("button", name="Deny").click()
    expect(allow).to_have_count(0)
    answers = {each.id: each.answer for each in team.human.approvals(answered=5).approvals}
    assert answers == {"a1": "allowed", "a2": "denied"}
    go(page, "")
    expect(page.locator(".said .tag")).to_have_text(["Allowed by you", "Denied by you"])


def test_a_long_question_is_whole_and_its_answer_goes_to_the_asker(team, tab):
    ana, bo = team.join("ana", "bo")
    question = ana.send("human", "word " * 1000 + "So which port?", ask=True).id
    comment = bo.send("human", "I wonder too", reply_to=question).id
    page = tab(team, "needs")
    expect(page.locator(".need .prose")).to_contain_text("So which port?")
    go(page, f"thread/{comment}")
    expect(page.locator(f"#{question}")).to_contain_text("So which port?")
    write(page, "8080")
    assert [(each.text, each.reply_to) for each in ana.inbox().messages] == [("8080", question)]
    assert not bo.inbox().messages
    expect(page.locator(f"#{question}")).to_contain_text("You answered")


def test_an_answer_to_a_waiting_agent_is_delivered_and_withdrawing_it_says_so(team, tab):
    ana = team.mcp("ana")
    waiting = ana.start("send", to="human", text="Which port?", wait=60)
    page = tab(team)
    page.get_by_label("Your answer").fill("8080")
    page.get_by_role("button", name="Answer").click()
    assert "8080" in ana.text(waiting)
    expect(page.locator("#m2 .receipt")).to_have_text("Delivered")
    asked = answer_dialogs(page)
    page.locator("#m2").hover()
    text, actions = (page.locator(f"#m2 {part}").bounding_box() for part in (".prose", ".actions"))
    assert actions["y"] >= text["y"] + text["height"] or actions["y"] + actions["height"] <= text["y"]
    page.get_by_role("button", name="Withdraw").click()
    expect(page.locator("#toast")).to_contain_text("may have read it")
    assert "has been read" in asked[0]


def test_a_kept_draft_goes_once_belongs_to_its_thread_and_clears_in_other_tabs(team, tab):
    ana, bo = team.join("ana", "bo")
    first = ana.send("human", "one").id
    second = ana.send("human", "two", reply_to=first).id
    bo.send("human", "Lunch?", ask=True)
    other, page = tab(team, f"thread/{second}"), tab(team, f"thread/{first}")
    # The daemon takes the first send, whose answer hangs until the page gives up on it.
    page.evaluate("""() => {
      const [real, timeout] = [fetch, AbortSignal.timeout];
      window.fetch = async (path, options) => {
        if (path !== "/api/send") return real(path, options);
        [window.fetch, AbortSignal.timeout] = [real, timeout];
        await real(path, { ...options, signal: null });
        options.signal.throwIfAborted();
        await new Promise((_, fail) => options.signal.addEventListener("abort", fail));
      };
      AbortSignal.timeout = (time) => timeout.call(AbortSignal, time < 20000 ? 200 : time);
    }""")
    page.get_by_label("Text", exact=True).fill("only once")
    page.locator("#send").click()
    expect(page.locator("#toast")).to_contain_text("did not answer")
    expect(other.get_by_label("Text", exact=True)).to_have_value("only once")
    go(page, "needs")
    page.get_by_label("Your answer").fill("Yes")
    page.get_by_role("button", name="Answer").click()
    expect(page.get_by_text("Nothing needs you")).to_be_visible()
    go(page, f"thread/{second}")
    page.locator("#send").click()
    for each in (page, other):
        expect(each.get_by_label("Text", exact=True)).to_have_value("")
    assert [each.text for each in ana.inbox().messages] == ["only once"]


def test_a_cancellation_names_what_it_takes_along_and_amendments_are_whole(team, tab):
    ana = team.join("ana")
    first = team.human.delegate("ana", "Add the table").id
    second = team.human.delegate("ana", "Add the endpoint", after=[first]).id
    team.human.delegate("ana", "Add the form", after=[second])
    team.human.send(text="Also " + "this and " * 600 + "the index.", reply_to=first)
    for number in range(55):
        ana.report(first, "working", note=f"step {number}")
    ana.report(first, "blocked", note="Which database?")
    page = tab(team, "needs")
    expect(page.locator(".need .tag")).to_have_text("Blocked")
    page.get_by_label("Tell it what to do").fill("Postgres")
    page.locator(".need").get_by_role("button", name="Send").click()
    expect(page.locator(".need")).to_have_count(0)

    go(page, f"task/{first}")
    expect(page.locator(".amendment").first).to_contain_text("and the index.")
    expect(page.locator(".timeline")).to_contain_text("step 0")
    asked = answer_dialogs(page)
    panel(page).get_by_role("button", name="Cancel task").click()
    expect(page.locator(".byline")).to_contain_text("Cancelled")
    assert asked[0].splitlines()[-2:] == ["t2 Add the endpoint", "t3 Add the form"]


def test_stuck_tasks_are_counted_truly_with_the_worst_first_and_can_be_filtered(team, tab):
    ana = team.join("ana")
    elsewhere = team.mcp("bo", cwd=team.sandbox.repository("elsewhere"))
    elsewhere.call("who")
    for number in range(138):
        ana.report(team.human.delegate("ana", f"Chore {number}").id, "blocked", note=f"No key {number}")
    team.human.delegate("bo", "Paint the Éclair", after=["t70"])
    page = tab(team, "needs")
    expect(page.locator("#top .badge")).to_have_text("138")
    expect(page.locator(".need").first).to_contain_text("Chore 69")
    for place in ("51 to 100 of 138", "101 to 138 of 138"):
        page.get_by_role("link", name="Next").click()
        expect(page.locator("#pager")).to_contain_text(place)

    go(page, "tasks")
    expect(page.locator("#tasks-stuck .band")).to_contain_text("Stuck138")
    expect(page.locator("#tasks-stuck .row").first).to_contain_text(re.compile("Chore 69.*No key 69.*holds up 1", re.S))
    for change in (
        lambda: page.get_by_label("Project").select_option(label="elsewhere"),
        lambda: page.get_by_label("Status").select_option("pending"),
        lambda: (page.get_by_label("Assignee").fill("bo"), page.keyboard.press("Enter")),
        lambda: (page.get_by_label("Words in the task").fill("éclair PAINT"), page.keyboard.press("Enter")),
    ):
        change()
        expect(page.locator(".row b")).to_have_text(["Paint the Éclair"])
        page.get_by_role("link", name="Clear").click()
        expect(page.locator("#tasks-stuck")).to_be_visible()


def test_the_inbox_is_marked_read_notices_link_and_empty_lines_and_groups_go(team, tab):
    ana = team.join("ana")
    for number in range(40):
        ana.send("human", f"note {number}")
    ana.save("Plan", "Steps", context="All", to="human")
    team.run("line", "backend")
    team.human.group("crew", add=["ana"])
    page = tab(team, "inbox")
    answer_dialogs(page)
    page.get_by_role("button", name="Mark all read").click()
    until(lambda: not team.human.inbox(peek=True).messages, "the inbox to be read")
    page.get_by_role("link", name="Earlier messages").click()
    page.locator("[name=to]").fill("ana")
    write(page, "from an earlier page")
    expect(page.locator("#toast")).to_contain_text("Sent m42")
    page.get_by_role("link", name="Later messages").click()
    page.get_by_role("link", name="d1", exact=True).last.click()
    expect(page.locator(".title")).to_have_text("Plan")

    for place, button in (("session/backend", "Remove line"), ("group/crew", "Delete group")):
        go(page, place)
        panel(page).get_by_role("button", name=button).click()
        expect(page.get_by_role("heading", level=1)).to_have_text("All traffic")
    expect(sidebar(page)).not_to_contain_text(re.compile("backend|crew"))
    ana.me(name="backend")
