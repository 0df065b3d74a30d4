"""Work that goes back to its author, `spawn(land)`, and who may land."""

import sys

import pytest

from agent_bridge.model.errors import BadInput, Forbidden, Refused
from agent_bridge.model.jobs import Outcome
from agent_bridge.runner import changes, worktrees
from agent_bridge.store.forgetting.selection import Selection, add_copies
from tests.jobs.stage import spawn
from tests.landing.repo import Repo, changed, landing_of, reach, run_until, statuses

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the checks need a POSIX shell")


def start(caller, prompt="Build it", **options):
    """A job with a real worktree. The test plays its runner and its client."""
    job = spawn(caller, prompt, **{"access": "edit", "land": True} | options)
    record = job.record
    job.base = worktrees.create(record.folder, record.worktree, record.branch, "", record.target)
    job.tree = Repo(record.worktree)
    job.tell(native_id=job.name, base=job.base)
    return job


def finish(job, files, status="done"):
    record, job.busy = job.record, False
    job.tree.write(files)
    work = changes.save(record.worktree, record.branch, job.base, record.target, "Work")
    job.tell(outcome=Outcome(status, f"Built {', '.join(files)}.", work.summary), work=work)
    run_until(job.world, lambda: job.tell().stop)
    job.tell(leaving=True)


def restarted(job):
    """Wait for the job's next run, and return what it is told."""
    run_until(job.world, lambda: job.record.state == "queued")
    return job.start().text


@pytest.fixture
def author(world, repo):
    """A session in a worktree whose commit conflicts with main."""
    tree = repo.worktree("work")
    tree.commit(changed(2, "work"))
    repo.commit(changed(2, "main"))
    agent = world.agent("author", folder=tree.root)
    agent.tree = tree
    return agent


def test_a_conflict_goes_back_to_the_session_and_lands_once_it_is_mended(world, lead, repo, author):
    result = lead.land(["work"], wait=60)
    assert statuses(result) == {"work": "conflict"} and "It went back to author as t1" in result.render()
    assert "conflicts with main in these files:\n> shared.txt" in author.take_wakes()
    assert author.tree.git("status", "--porcelain") == ""
    author.tree.git("merge", "main", check=False)
    author.tree.commit(changed(2, "both"))
    author.stop("Merged.")
    reach(world, "work", "landed")
    assert "both" in repo.read("shared.txt") and author.tree.root.exists()
    assert "work landed on main" in lead.texts()[-1]


def test_markers_never_land_and_the_third_try_is_the_last(world, lead, repo, author):
    lead.land(["work"], wait=60)
    author.tree.git("merge", "main", check=False)
    author.tree.git("commit", "-qam", "Merge, with the markers")
    for _ in range(2):
        run_until(world, lambda: author.unread_wakes)
        author.take_wakes()
        author.stop("Done.")
    assert "try 3, and the last" in reach(world, "work", "failed").note
    assert "<<<" not in repo.read("shared.txt")


def test_a_sessions_task_lands_by_its_id_and_an_author_who_has_left_is_not_asked(world, lead, repo, author):
    task = lead.delegate("author", "Change line 2").id
    with pytest.raises(Refused, match="not done yet"):
        lead.land([task])
    author.report(task, "done", note="Changed.")
    author.event("end")
    result = lead.land([task], wait=60)
    assert statuses(result) == {task: "conflict"} and "author is offline" in result.render()


def test_jobs_mend_a_conflict_by_editing_files_and_the_lead_hears_once(world, lead, repo, checked):
    first, second, slow = (start(lead, f"Part {number}") for number in range(3))
    lead.stop()
    finish(first, changed(2, "first"))
    reach(world, first.task, "landed")
    finish(second, changed(2, "second"))
    assert "conflicts with main in these files:\n> shared.txt" in restarted(second)
    assert "<<<<<<<" in second.tree.read("shared.txt")
    finish(second, changed(2, "both"))
    reach(world, second.task, "landed")
    assert not lead.wakes
    finish(slow, {"half": ""}, "timeout")
    run_until(world, lambda: lead.wakes)
    [wake] = lead.wakes
    assert "t1, t2 landed on main, where" in wake and "t3 ('Part 2') ended: timeout" in wake and "> t1: Built" in wake
    assert repo.branches() == {"main", slow.record.branch} and "half" not in repo.files()
    assert world.human.needs().needs == [] and world.human.texts() == []


def test_forgetting_a_task_erases_its_answer_from_the_message_about_its_batch(world, lead, repo):
    for job in [start(lead), start(lead)]:
        finish(job, {f"secret-of-{job.task}": ""})
    reach(world, "t2", "landed")
    [mail] = lead.inbox().messages
    assert "secret-of-t1" in mail.text
    selection = Selection(tasks={1})
    add_copies(world.hub.store.tx, selection)
    assert int(mail.id[1:]) in selection.messages


def test_a_wait_for_a_landing_ends_when_its_job_needs_an_approval(world, lead, repo):
    job = start(lead)
    waiting = lead.begin("land", [job.task], wait=600)
    run_until(world, lambda: world.hub.blocked_on(job.record.supervisor))
    job.asks()
    assert statuses(world.run(waiting).unwrap()) == {job.task: "queued"}


def test_a_job_whose_landing_is_withdrawn_still_gives_its_result(world, lead, repo):
    job = start(lead)
    lead.land([job.task], cancel=True)
    finish(job, {"one": ""})
    [text] = lead.texts()
    assert "t1 (Build it) ended: done" in text and "one" not in repo.files()


def test_a_running_job_hears_of_a_conflict_within_its_turn_and_an_ended_one_stays_ended(world, lead, repo):
    running, ending = (start(lead, land=False, worktree=True) for _ in range(2))
    running.tree.write(changed(2, "running"))
    finish(ending, changed(2, "ending"))
    run_until(world, lambda: "1 unread message" in running.tell().text)
    assert "would conflict in shared.txt" in running.texts()[0]
    assert ending.record.state == "ended" and not lead.wakes


def test_a_job_is_shown_the_output_of_a_check_that_fails_only_on_the_merged_result(world, lead, repo, checked):
    job = start(lead)
    repo.commit({"left": ""})
    finish(job, {"right": ""})
    assert "> FAILED test_shop" in restarted(job) and (job.tree.root / "left").exists()
    finish(job, {"right": None, "middle": ""})
    reach(world, job.task, "landed")
    assert "middle" in repo.files()


def test_a_wait_for_the_task_lasts_until_it_has_landed(world, lead, repo):
    job = start(lead)
    waiting = lead.begin("tasks", [job.task], wait=60)
    finish(job, {"one": ""})
    shown = world.run(waiting).unwrap().render()
    assert "t1 landed on main. Nothing was checked" in shown and "Built one." in shown
    assert "one" in repo.files() and lead.texts() == []


def test_a_tasks_own_check_runs_on_the_merged_result_too(world, lead, repo):
    job = start(lead, check="test ! -e obstacle")
    repo.commit({"obstacle": ""})
    finish(job, {"one": ""})
    assert "`test ! -e obstacle` failed" in restarted(job)


def test_a_job_that_runs_lands_only_when_it_is_done_however_it_is_named(world, lead, repo):
    job = start(lead, land=False, worktree=True)
    job.tree.commit({"half": ""})
    assert "lands on main once it is done" in lead.land([job.record.branch]).render()
    lead.cancel(job.task)
    assert landing_of(world, job.task).state == "failed" and "half" not in repo.files()
    with pytest.raises(Refused, match="ended as cancelled"):
        lead.land([job.task])


def test_work_that_others_overtake_again_and_again_still_lands(world, lead, repo):
    job = start(lead)
    for number in range(4):
        repo.commit(changed(2, f"main {number}"))
        finish(job, changed(2, f"job {number}"))
        restarted(job)
    finish(job, changed(2, "both"))
    reach(world, job.task, "landed")


@pytest.mark.parametrize("access", ["", "ask"])
@pytest.mark.parametrize("decision", ["allow", "deny"])
def test_an_agent_that_must_ask_lands_only_the_commit_that_the_human_allows(world, repo, checked, access, decision):
    agent, tree = world.agent("careful", folder=repo.root), repo.worktree("work")
    agent.event("info", access=access)
    shown = tree.commit({"one": ""})
    assert "once the human allows a1" in agent.land(["work"]).render()
    assert f"work at {shown[:10]} on main" in world.human.approvals().render()
    tree.commit({"unseen": ""})
    agent.land(["work"])
    assert checked() == []
    with pytest.raises(Forbidden):
        agent.decide("a1", "allow")
    world.human.decide("a1", decision)
    reach(world, "work", "landed" if decision == "allow" else "failed")
    assert (repo.tip() == shown) == (decision == "allow") and "unseen" not in repo.files()


def test_nobody_gains_access_by_landing(world, lead, repo, tmp_path):
    repo.branch("work", {"one": ""})
    reader, editor = spawn(lead), start(lead, land=False, worktree=True)
    with pytest.raises(Forbidden, match="read access"):
        reader.land(["work"])
    with pytest.raises(BadInput, match="access"):
        lead.spawn("codex", "Look", land=True)
    assert "once the human allows" in editor.land(["work"], into=editor.record.branch).render()
    assert "once the human allows" in editor.land([editor.task]).render()
    stranger = world.agent("stranger", folder=Repo.create(tmp_path / "other").root)
    stranger.event("info", access="edit")
    other = start(lead, land=False, worktree=True)
    assert "once the human allows" in stranger.land([other.task]).render()
    with pytest.raises(Forbidden, match="Someone else"):
        lead.land([other.task], cancel=True)
    assert repo.files() == {"shared.txt", ".gitignore"}


def test_the_human_who_allows_a_job_is_told_that_it_will_land(world, repo):
    careful = world.agent("careful", folder=repo.root)
    careful.spawn("codex", "Build it", access="edit", land=True)
    [approval] = world.human.approvals().approvals
    assert "its work is to land on main" in approval.render()
    world.human.decide(approval.id, "deny")
    assert landing_of(world, "t1").state == "failed" and len(careful.texts()) == 1


def test_a_job_takes_the_work_of_its_own_job_into_its_own_worktree_unasked(world, lead, repo):
    parent = start(lead, land=False, worktree=True)
    child = start(parent)
    finish(child, {"one": ""})
    reach(world, child.task, "landed")
    assert (parent.tree.root / "one").exists() and "one" not in repo.files()
