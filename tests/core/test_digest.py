"""The digest, and the times and filters of `tasks`."""

import pytest

from agent_bridge.model import errors
from agent_bridge.views import needs
from tests.core.test_limits import HOUR, run_out


@pytest.fixture
def digest(world, sandbox):
    return lambda **options: world.human.digest(folder=str(sandbox.project), **options)


def refs(found):
    return {section.name: [line.ref for line in section.lines] for section in found.sections}


def finish(world, agent, prompt, status="done", note="Did it"):
    ref = world.human.delegate(agent.me().name, prompt).id
    agent.take_wakes()
    agent.report(ref, status, note=note)
    return ref


def commit_for_a_task(world, sandbox, branch):
    sandbox.run("git", "worktree", "add", "-q", "-b", branch, tree := sandbox.root / branch)
    agent = world.agent(branch, folder=tree)
    ref = world.human.delegate(branch, f"Work on {branch}").id
    agent.take_wakes()
    (tree / f"{branch}.py").write_text("x = 1\n")
    sandbox.run("git", "add", "-A", cwd=tree)
    sandbox.run("git", "commit", "-qm", "Work", cwd=tree)
    agent.report(ref, "done")
    return ref


def test_it_says_what_happened_in_this_project_with_a_reference_on_each_line(world, sandbox, digest):
    api, far = world.agent("api", folder=sandbox.project), world.agent("far", folder=sandbox.repository("other"))
    failed, done = finish(world, api, "Upgrade", "failed", "No wheel"), finish(world, api, "Count")
    unlanded, merged = (commit_for_a_task(world, sandbox, branch) for branch in ("retry", "cache"))
    sandbox.run("git", "merge", "-q", "cache")
    saved = api.save("Schema", body="Three tables", context="For the API").id
    question = api.send("human", "Which port?", ask=True).id
    api.stop("It works.\n\nShall I push it?")
    run_out(world.agent("spent", folder=sandbox.project))
    finish(world, far, "Elsewhere", "failed")
    far.send("human", "Elsewhere?", ask=True)

    found = digest()
    assert refs(found) == {
        "needs": [question, "spent"],
        "failed": [failed],
        "unlanded": [unlanded],
        "done": [merged, done],
        "questions": ["api"],
        "documents": [saved],
    }
    text = found.render()
    assert "No wheel" in text and "Shall I push it?" in text and "Cost: " in text and "Elsewhere" not in text
    assert "Elsewhere" in world.human.digest(scope="all", since="1h").render()
    for_model = api.brief(since="1h")
    assert refs(for_model.digest) == refs(found) and "agent-bridge digest" not in for_model.render()


def test_by_default_it_starts_where_the_human_last_looked_and_keeps_what_is_still_open(world, sandbox, digest):
    api = world.agent("api", folder=sandbox.project)
    first, unlanded = finish(world, api, "Count"), commit_for_a_task(world, sandbox, "retry")
    api.stop("Shall I push it?")
    assert refs(api.digest())["done"] == refs(digest(seen=False))["done"] == refs(digest())["done"] == [first]
    assert refs(digest()) == {"unlanded": [unlanded], "questions": ["api"]}

    second = finish(world, api, "Sort")
    world.human.send("api", "Yes, push it")
    world.advance(3 * HOUR)
    assert refs(digest(since="1h")) == {"unlanded": [unlanded]}
    assert refs(digest())["done"] == [second]
    assert refs(digest(since="4h"))["done"] == [second, first]


def test_a_busy_night_fits_one_screen_with_true_counts_and_says_how_to_see_the_rest(world, sandbox, digest):
    api = world.script("api", folder=sandbox.project)
    for number in range(230):
        api.report(world.human.delegate("api", f"Chore {number} " * 20).id, "failed", note="It broke.\n" * 50)
    for number in range(30):
        api.send("human", f"Question {number}?", ask=True)
    lines = digest().render().splitlines()
    assert len(lines) <= 24 and max(map(len, lines[1:])) <= 100
    assert "Failed (9 of 230):" in lines and "Needs the human (9 of 30):" in lines
    since = lines[-1].split("--since ")[1].split()[0]
    whole = digest(since=since, all=True).render()
    assert "Needs the human (30):" in whole and "Failed (200 of 230):" in whole and "agent-bridge tasks" in whole


def test_tasks_shows_times_and_filters_by_time_and_project(world, sandbox):
    api, far = world.agent("api", folder=sandbox.project), world.agent("far", folder=sandbox.repository("other"))
    old, slow = finish(world, api, "Old"), world.human.delegate("api", "Slow").id
    world.advance(5 * HOUR)
    api.report(slow, "done")
    elsewhere, still_open = finish(world, far, "Elsewhere"), world.human.delegate("api", "Open").id
    world.advance(600)

    def listed(caller, **options):
        return [task.id for task in caller.tasks(**options).tasks]

    assert listed(world.human, since="1h") == [still_open, elsewhere, slow]
    assert listed(world.human, since="1h", status="open") == [still_open]
    assert listed(world.agent("other", folder=sandbox.project), scope="project") == [still_open, slow, old]
    assert listed(far, since="1h") == [elsewhere]
    shown = world.human.tasks().render()
    assert "[done, 10 min ago, took 5 h] 'Slow'" in shown and "given 10 min ago" in shown
    with pytest.raises(errors.BadInput, match="not a time"):
        api.tasks(since="lately")


def test_the_diff_of_a_task_outlasts_the_worktree_that_its_session_made(world, sandbox):
    task = commit_for_a_task(world, sandbox, "retry")
    sandbox.run("git", "worktree", "remove", sandbox.root / "retry")
    assert [each.path for each in world.human.diff(task).files] == ["retry.py"]


def test_needs_follow_each_change_of_a_stuck_task_and_none_that_was_undone(world):
    def listed():
        return [(need.session, need.stuck, need.text) for need in world.human.needs().needs]

    def undone(ctx):
        ctx.tx.run("UPDATE tasks SET title = 'Undone'")
        assert "Undone" in needs.gather(ctx)[0].text
        raise errors.Refused("No.")

    worker = world.agent("worker")
    assert listed() == []
    task = finish(world, worker, "Deploy", "blocked", "No key")
    assert listed() == [("worker", 1, "Deploy\nNo key")]
    worker.me(name="deployer")
    assert listed() == [("deployer", 1, "Deploy\nNo key")]
    follower = world.human.delegate("deployer", "Announce", after=[task]).id
    assert listed() == [("deployer", 2, "Deploy\nNo key")]
    world.human.cancel(follower)
    with pytest.raises(errors.Refused):
        world.run(world.hub.run(undone))
    assert listed() == [("deployer", 1, "Deploy\nNo key")]
    worker.report(task, "done")
    assert listed() == []
