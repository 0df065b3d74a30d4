"""Reviewing and landing work, the morning's digest, and usage."""

import json
import re
import time

from playwright.sync_api import expect

from tests.board.browser import answer_dialogs, go, panel, visit, write
from tests.board.cast import spend
from tests.board.test_every_page import faults_of
from tests.history import formats
from tests.rig.sandbox import until
from tests.rig.script import Hold, Say, Shell, Write

ON_EACH_SCREEN = True
LINES = 2500  # more than one piece of a diff holds


def commit(sandbox, folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)
    sandbox.run("sh", "-c", "git add . && git commit -qm Change", cwd=folder)


def worktree(sandbox, branch):
    sandbox.run("git", "worktree", "add", "-b", branch, sandbox.root / branch)
    return sandbox.root / branch


def test_a_real_job_is_started_reviewed_corrected_and_landed(claude, model, team, tab):
    sandbox, project = team.sandbox, team.sandbox.project
    make = f"sed -i s/41/43/ answer.py; seq -f '- row %g of <b>many</b>' {LINES} > rows.md; git mv old.txt new.txt"
    commit(sandbox, project, {"answer.py": "import os\nANSWER = 41\n", "old.txt": "kept\n", "make.sh": make})
    team.configure(f'[projects."{project}"]\ncheck = "echo all is well"\nallow = ["sh make.sh", "sed *"]')
    team.run("status")  # a job from the board has the daemon's variables, which must be the sandbox's
    model.on("Raise the answer", Shell("sh make.sh"), Say("It is raised."))
    model.on("One too many", Shell("sed -i s/43/42/ answer.py"), Say("It is 42."))
    page = tab(team, "jobs")
    page.get_by_role("button", name="New job").click()
    page.get_by_label("Access").select_option("edit")
    page.get_by_label("Folder").fill(str(project))
    page.get_by_label("Worktree").check()
    write(page, "Raise the answer")
    page.locator(".job").click()
    expect(page.locator(".byline")).to_contain_text("Done", timeout=60_000)
    expect(page.locator(".check-run")).to_contain_text(re.compile("passed.*all is well", re.S))
    expect(page.locator(".file[data-path] summary code")).to_have_text(["answer.py", "old.txt → new.txt", "rows.md"])
    answer, rows = page.locator("[data-path='answer.py']"), page.locator("[data-path='rows.md'] .added")
    expect(answer.locator(".removed code")).to_have_text("ANSWER = 41")
    expect(page.locator(".result")).not_to_contain_text("read(")
    expect(rows).to_have_count(LINES)
    expect(rows.last).to_have_text(f"{LINES}+- row {LINES} of <b>many</b>")

    answer.locator(".added button").click()
    write(page, "One too many")
    assert re.search(r"answer\.py:2\b.*ANSWER = 43.*One too many", model.wait("One too many").text, re.S)
    panel(page).locator(".task-card", has_text="t2").click()
    expect(answer.locator(".added code")).to_have_text("ANSWER = 42", timeout=60_000)
    expect(panel(page).locator(".task-card", has_text="t1")).to_have_attribute("href", "#/task/t1")

    go(page, "review")
    page.locator("#ready").get_by_role("link", name="Review").click()
    page.get_by_role("button", name="Land", exact=True).click()
    expect(page.locator("#landing")).to_contain_text(re.compile("Landed.*main.*echo all is well", re.S), timeout=60_000)
    assert "42" in (project / "answer.py").read_text()
    expect(answer.locator(".added code")).to_have_text("ANSWER = 42")


def test_a_cancelled_job_shows_what_it_left_and_where(claude, model, team, tab):
    thinking = Hold()
    model.on("Draft it", Write("draft.txt", "half\n"), thinking)
    team.run("spawn", "claude-code", "Draft it", "--access", "edit", "--worktree")
    thinking.reached()
    page = tab(team, "task/t1")
    expect(page.locator("#review")).to_contain_text("1 file changed so far")
    answer_dialogs(page)
    panel(page).get_by_role("button", name="Cancel job").click()
    expect(page.locator(".byline")).to_contain_text("Cancelled by")
    expect(page.locator("#review")).to_contain_text("1 file changed +1")
    expect(page.locator("#review")).to_contain_text(team.human.jobs().jobs[0].worktree)
    expect(page.locator(".added code")).to_have_text("half")
    page.keyboard.press("Escape")
    assert not faults_of(page)
    thinking.release()


def test_today_is_settled_in_place_and_review_shows_the_queue_and_conflicts(team, tab):
    sandbox = team.sandbox
    for name in ("ana", "bo"):
        folder = worktree(sandbox, name)
        agent = team.mcp(name, cwd=folder)
        agent.call("who")
        task = team.human.delegate(name, f"Retitle it for {name}").id
        commit(sandbox, folder, {"README.md": f"# {name}\n"})
        agent.call("report", task=task, status="done", note="Retitled")
    cy = team.join("cy")
    cy.report(team.human.delegate("cy", "Mend the build").id, "failed", note="No compiler")
    cy.save("Notes", "Words", context="All")
    cy.send("human", "Which port?", ask=True)
    page = tab(team, "review")
    expect(page.locator("#conflicts")).to_contain_text(re.compile("ana and bo.*README.md", re.S))
    assert not faults_of(page)

    go(page, "today")
    page.get_by_label("Your answer").fill("8080")
    page.get_by_role("button", name="Answer").click()
    expect(page.locator("#today-needs")).to_have_count(0)
    page.get_by_label("What it should try").fill("Install one")
    page.locator("#today-failed").get_by_role("button", name="Send").click()
    page.get_by_role("button", name="Acknowledge").click()
    expect(page.locator("#today-documents")).to_contain_text("Acknowledged")
    assert {"8080", "Install one"} <= {each.text for each in cy.inbox().messages}
    page.locator("#unlanded-t1").get_by_role("button", name="Land").click()
    expect(page.locator("#today-landed")).to_contain_text("Retitle it for ana")
    assert (sandbox.project / "README.md").read_text() == "# ana\n"
    page.get_by_role("button", name="Mark as seen").click()
    expect(page.locator("#today-landed, #today-failed")).to_have_count(0)

    page.locator("#unlanded-t2").get_by_role("link", name="Review").click()
    expect(page.locator(".added code")).to_have_text("# bo")
    page.get_by_role("button", name="Request changes").click()
    write(page, "Keep both titles")
    assert "Keep both titles" in agent.call("inbox")
    page.get_by_role("button", name="Land", exact=True).click()
    expect(page.locator("#landing")).to_contain_text("conflicts in README.md")
    go(page, "review")
    expect(page.locator("#queue, #landed")).to_contain_text(["Retitle it for bo"])


def test_usage_is_charted_and_a_limited_session_is_handed_off(team, tab):
    sandbox, heir = team.sandbox, team.join("heir")
    for name, session, rate in (("shop", formats.SESSION, 9), ("blog", formats.OTHER, 5)):
        sandbox.repository(name)
        spend(sandbox, name, session, rate)
    team.mcp(client="claude-code", env={"CLAUDE_CODE_SESSION_ID": formats.SESSION}).call("me", name="ana")
    error = "Rate limit reached. Please try again in 3 hours and 2 minutes."
    for name, fields in (("UserPromptSubmit", {"prompt": "Mend the cart"}), ("StopFailure", {"error": error})):
        payload = {"hook_event_name": name, "session_id": formats.SESSION, **fields}
        team.run("hook", "claude-code", input=json.dumps(payload))
    until(lambda: team.state("ana") == "limited")
    page = tab(team)
    visit(page, "usage")
    total = team.human.usage(scope="all").totals
    expect(page.locator("#by-day-1 b")).to_have_text(f"${total.cost:,.2f}")
    expect(page.locator("#by-day-1 rect:not(.nil)")).to_have_count(20)
    expect(page.locator("#by-project .share a")).to_have_text(["shop", "blog"])
    expect(page.locator("#by-client .share .cut")).to_have_text(["claude-code"])
    page.locator("#by-project").get_by_text("blog").click()
    expect(page.locator("#by-project .share a")).to_have_text(["blog"])

    go(page, "needs")
    reset = page.locator(".need .said time")
    assert abs(int(reset.get_attribute("data-at")) - time.time() - 3 * 3600) < 600
    assert not faults_of(page)
    page.get_by_label("Who carries on").fill("heir")
    page.get_by_role("button", name="Hand off").click()
    expect(page.locator("#toast")).to_contain_text("heir")
    assert "Mend the cart" in heir.inbox(wait=20).messages[0].text
    expect(page.get_by_text("Nothing needs you")).to_be_visible()
