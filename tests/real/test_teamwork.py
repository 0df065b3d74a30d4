"""Tasks, the brief and overlap warnings, between real Claude Code and real Codex."""

import re

import pytest

from tests.rig.desk import word
from tests.rig.sandbox import until
from tests.rig.script import Call, Hold, Native, Say, UsageLimit, Write

both = pytest.mark.parametrize("client", ["claude-code", "codex"])


def task_in(text):
    return re.search(r"\bt\d+\b", text)[0]


def reports(result):
    return lambda request: Call("report", task=re.search(r'task="(t\d+)"', request.text)[1], status="done", note=result)


def task(desk, id, status):
    return until(lambda: [each for each in desk.peer.tasks([id]).tasks if each.status == status], f"{id} {status}")[0]


def test_a_lead_gives_three_tasks_and_is_called_once_with_all_results(desk):
    lead, writer, coder = desk.open("claude-code"), desk.open("claude-code"), desk.open("codex")
    code, docs, review = word("code-result"), word("docs-result"), word("review-result")
    coding, writing, given = Hold(), Hold(), []
    desk.model.on("write the parser", coding, reports(code), session=coder.session)
    desk.model.on("write the manual", writing, Say(docs), session=writer.session)  # it never reports
    desk.model.on("review the parser", reports(review), session=coder.session)

    def after_the_first(request):
        given.append(task_in(request.result))
        return Call("delegate", to=coder.name, prompt="review the parser", after=given)

    last = lead.turn(
        "share out the work",
        Call("delegate", to=coder.name, prompt="write the parser"),
        after_the_first,
        Call("delegate", to=writer.name, prompt="write the manual"),
    )
    for hold in (coding, writing):
        hold.reached()
        hold.release()

    woken = desk.model.wait(after=last, session=lead.session)
    assert all(desk.as_a_peers(woken, result) for result in (code, docs, review))
    assert "inferred" in woken.text
    assert code in desk.model.wait("review the parser", session=coder.session).text
    for window in (lead, writer, coder):
        desk.reaches(window, "idle")
    final = lead.turn("thanks")
    assert desk.model.seen(after=last, session=lead.session) == [woken, final]


@both
def test_a_lead_that_waits_for_a_task_is_shown_its_assignees_question_once(desk, client):
    lead, question = desk.open(client), word("question")
    desk.model.on("wait for the count", Call("delegate", to=desk.peer.me().name, prompt="count", wait=100), Say("Hm."))
    lead.prompt("wait for the count")
    until(lambda: desk.peer.tasks().tasks)
    desk.peer.send(lead.name, question, ask=True)
    assert desk.as_a_peers(desk.model.wait(question, session=lead.session), question)
    assert desk.model.seen("ended early", session=lead.session)
    desk.reaches(lead, "idle")
    assert len(lead.turn("thanks").roles(question)) == 1


@both
def test_the_brief_follows_compaction_and_resume(desk, client):
    lead = desk.open(client)
    id = task_in(lead.turn("hand it over", Call("delegate", to="peer", prompt="tune the index")).result)
    desk.peer.report(id, "working", note=(note := word("peers-note")))
    lead.compact()
    after = lead.turn("where were we?")
    assert after.roles(f"{id} working") and after.roles("Your open work") and not after.roles(note)

    lead.kill()
    desk.reaches(lead, "offline")
    resumed = desk.launch(client, desk.clients[client].resume_option, lead.session)
    assert len(resumed.turn("and now?").roles("Your open work")) > len(after.roles("Your open work"))
    desk.peer.report(id, "done")


@both
def test_a_turn_that_hits_the_usage_limit_blocks_its_task(desk, client):
    worker = desk.open(client)
    desk.model.on(prompt := word("costly"), UsageLimit())
    blocked = task(desk, desk.peer.delegate(worker.name, prompt).id, "blocked")
    assert "usage limit" in blocked.problem
    assert any(mail.task == blocked.id and "usage limit" in mail.text for mail in desk.peer.inbox().messages)
    desk.reaches(worker, "limited")
    desk.human.resume(worker.name)
    desk.wakes(worker)
    assert task(desk, blocked.id, "blocked")
    desk.peer.cancel(blocked.id)


@both
def test_a_final_answer_is_a_result_but_not_after_esc(desk, client):
    worker = desk.open(client)
    desk.model.on(prompt := word("easy"), Say("It is 42."))
    done = task(desk, desk.peer.delegate(worker.name, prompt).id, "done")
    assert (done.result, done.inferred) == ("It is 42.", True)

    desk.model.on(prompt := word("hard"), thinking := Hold())
    id = desk.peer.delegate(worker.name, prompt).id
    thinking.reached()
    worker.wait_for(re.compile(worker.client.busy))
    worker.escape()
    desk.reaches(worker, "idle")
    desk.wakes(worker)
    (cut,) = desk.peer.tasks([id]).tasks
    assert cut.status != "done" and cut.problem
    desk.peer.cancel(id)


def test_edits_of_one_file_in_two_worktrees_warn_both_without_a_wake(desk):
    tree = desk.sandbox.root / "feature"
    desk.sandbox.run("git", "worktree", "add", "-q", "-b", "feature", tree)
    claude, codex = desk.open("claude-code"), desk.open("codex", cwd=tree)
    desk.model.on("edit it", Write(desk.sandbox.project / "auth.py", "one\n"), Say("Edited."))
    claude.prompt("edit it")
    desk.approve(claude)
    claude.wait_for("Edited.")
    edited = codex.turn("edit yours", Write(tree / "auth.py", "two\n"))
    assert desk.peer.conflicts().conflicts
    for window, other in ((claude, codex), (codex, claude)):
        assert not desk.model.seen(after=edited, session=window.session)
        read = window.turn("any news?", Call("inbox"))
        assert read.roles("would conflict in auth.py") == ["tool"] and other.name in read.result


@both
def test_a_subagent_leaves_its_parents_mail_and_state_alone(desk, client):
    parent, text = desk.open(client), word("for-the-parent")
    desk.peer.send(parent.name, text, priority="fyi")
    errand = word("errand")
    start = {
        "claude-code": Native("Agent", {"description": "Errand", "prompt": errand, "subagent_type": "general-purpose"}),
        "codex": Native(
            "spawn_agent", {"task_name": "errand", "message": errand, "fork_turns": "none"}, "collaboration"
        ),
    }
    desk.model.on(lambda request: errand in request.text and not request.result, Call("who"))
    desk.model.on("send one off", start[client])
    known = set(desk.live())
    parent.prompt("send one off")
    looked = desk.model.wait(lambda request: f"You are {parent.name}." in request.result)
    assert "user" not in looked.roles("send one off"), "the parent made this call"
    assert not looked.roles(text) and not looked.roles("unread message")
    desk.reaches(parent, "idle")
    assert set(desk.live()) <= known
    assert desk.as_a_peers(parent.turn("any mail?", Call("inbox")), text)


def test_codex_states_its_access_with_its_first_call(desk):
    window = desk.open("codex", "-s", "read-only")
    window.turn("look around", Call("who"))
    assert desk.live()[window.name].access == "read"
