import pytest

from agent_bridge.model import errors
from agent_bridge.model.sessions import Claim
from agent_bridge.views.session_list import KEPT_FOR, LONG
from tests.world import PROCESS, Member


def window(world, native_id, started=0.0, inherited=False):
    """A client that shows one session in each process. Other starts stand for other processes."""
    world.hub.watch = lambda _: None
    process = (PROCESS[0], PROCESS[1] + started)
    return Member(world, Claim("scripted", process, "/work/api", native_id, True, inherited, prefix="scripted"))


def test_names_are_short_unique_and_old_ones_and_ids_still_resolve(world):
    first, second = window(world, "one"), window(world, "two", started=1)
    assert [first.me().name, second.me().name] == ["scripted-api", "scripted-api-2"]
    first.me(name="Auth")
    for address in ("auth", "SCRIPTED-API", "one"):
        second.send(address, address)
    assert first.texts() == ["auth", "SCRIPTED-API", "one"]


@pytest.mark.parametrize("name", ["pat", "PAT", "human", "all", "all:codex", "m7", "a b", "x" * 41, "é", "taken"])
def test_a_name_that_is_taken_or_means_something_else_is_refused(world, name):
    world.script("taken")
    agent = world.agent("api")
    with pytest.raises((errors.BadInput, errors.Refused)):
        agent.me(name=name)
    assert agent.who().me == "api"


def test_the_human_is_there_from_the_start_and_no_script_signs_as_another(world):
    agent = world.agent("api")
    agent.send("human", "one")
    agent.send("pat", "two")
    assert world.human.texts() == ["one", "two"]
    for name in ("pat", "human", "api"):
        with pytest.raises(errors.Forbidden):
            world.script(name)


def test_a_window_follows_clear_and_resume_and_a_stale_variable_changes_nothing(world):
    peer = world.script("peer")
    original = window(world, "one").me().name
    peer.delegate(original, "the original's task")
    cleared = window(world, "two").me().name
    stale = window(world, "one", inherited=True)
    assert stale.me().name == cleared != original
    assert stale.tasks().tasks == [] and "to do: t1" in stale.texts()[0]
    assert cleared in peer.send(original, "for the original").render()
    assert window(world, "one").me().name == stale.me().name == original
    assert stale.texts() == ["the original's task", "for the original"]


def test_a_child_that_inherits_an_id_gets_a_session_of_its_own(world):
    worker, child = window(world, "one"), window(world, "one", started=1, inherited=True)
    assert worker.me().name != child.me().name
    world.script("peer").send("one", "for the worker")
    assert (child.texts(), worker.texts()) == ([], ["for the worker"])


def test_two_windows_on_one_conversation_are_two_sessions_and_its_id_is_ambiguous(world):
    names = [window(world, "one", started).me().name for started in (0, 1)]
    with pytest.raises(errors.AmbiguousSession) as refusal:
        world.human.send("one", "x")
    assert names[0] != names[1] and all(name in str(refusal.value) for name in names)


def test_a_stored_pid_with_another_start_time_is_dead_after_a_restart(world):
    window(world, "one", started=5).me(name="reused")
    world.agent("real")
    world.restart()
    assert {each.name: each.state for each in world.human.who().sessions} == {"reused": "offline", "real": "idle"}


def test_who_shows_what_each_is_doing(world, sandbox):
    agent = world.agent("api", folder=sandbox.project)
    agent.prompt("Fix the login\nbug")
    [seen] = world.human.who(query="LOGIN").sessions
    assert (seen.state, seen.branch, seen.title) == ("busy", "main", "Fix the login bug")
    sandbox.run("git", "switch", "-qc", "feat/login")
    agent.me(status="writing tests")
    agent.stop()
    assert "idle" in (shown := world.human.who().render()) and "on feat/login" in shown and "writing tests" in shown


def test_a_subagent_does_not_take_its_parents_mail(world):
    parent = world.agent("api", route=None)
    world.human.send("api", "for the parent")
    helper = Member(world, Claim("scripted", PROCESS, "", "id-api", subagent=True))
    with pytest.raises(errors.Refused):
        helper.inbox()
    assert parent.event("tool", subagent=True, carries="mail").context == ""
    assert parent.texts() == ["for the parent"]


def test_each_of_two_editors_of_a_file_is_warned_once_without_a_wake(world, sandbox):
    sandbox.run("git", "worktree", "add", "-q", "-b", "x", tree := sandbox.root / "project.worktrees" / "feat" / "x")
    folders = {"one": sandbox.project, "two": sandbox.project, "far": tree}
    agents = {name: world.agent(name, folder=folder) for name, folder in folders.items()}
    for _ in range(2):
        for name, agent in agents.items():
            agent.event("tool", edited=[str(folders[name] / "src" / "auth.py")])
            world.advance(3600)
    [to_one], [to_two] = agents["one"].texts(), agents["two"].texts()
    assert "two has also edited src/auth.py" in to_one and "one has also edited src/auth.py" in to_two
    assert agents["far"].texts() == [] and not any(agent.wakes for agent in agents.values())


def test_a_secret_in_a_prompt_is_not_shown_to_other_sessions(world):
    agent = world.agent("api")
    agent.prompt("Use postgres://app:hunter2hunter2@db/main")
    agent.delegate("human", "approve it")
    shown = world.human.who().render() + world.human.brief("api").text
    assert shown.count("postgres://app:[secret]@db") == 2 and "hunter2" not in shown


def test_a_query_that_is_a_name_puts_that_session_first(world):
    world.script("bo")
    world.agent("robot")
    assert [each.name for each in world.human.who(query="BO").sessions] == ["bo", "robot"]


@pytest.mark.parametrize("query", ["ÉTÉ", "été [v2]", "2]*?", "ß", "^-", "OFFLINE"])
def test_who_finds_words_in_any_case_and_takes_them_literally(world, query):
    world.script("one").me(status="Été [v2]*? Straße ^-")
    world.agent("two").me(status="ete v2 strasse")
    assert [each.name for each in world.human.who(query=query).sessions] == ["one"]


def test_who_takes_the_longest_query_that_an_argument_can_hold(world):
    world.script("one")
    assert world.human.who(query="𐐨" * 2000).sessions == []


def test_who_gives_a_model_its_own_project_first_and_counts_the_rest(world, sandbox):
    for number in range(30):
        world.agent(f"far-{number}")
    world.agent("near", folder=sandbox.project)
    shown = world.agent("asker", folder=sandbox.project).who()
    assert [each.name for each in shown.sessions[:2]] == ["near", "asker"]
    assert (len(shown.sessions), shown.more) == (20, 12) and len(world.human.who().sessions) == 32


def test_a_long_list_shows_at_once_what_the_store_learns_and_within_a_second_what_it_does_not(world):
    worker, *_ = [world.agent(f"s{number}") for number in range(LONG)]

    def shown():
        return world.human.who().sessions[0]

    assert (shown().name, shown().unread) == ("s0", 0)
    task = world.human.delegate("s0", "Port the parser").id
    assert shown().unread == 1
    worker.take_wakes()
    assert (shown().unread, shown().state, shown().doing) == (0, "busy", f"{task}: Port the parser")
    world.human.cancel(task)
    assert task not in shown().doing
    worker.me(line="parser")
    assert shown().line == "parser"
    world.human.me(session="parser", name="lexer")
    assert (shown().line, shown().wakeable) == ("lexer", True)
    worker.route = None
    world.advance(KEPT_FOR)
    assert not shown().wakeable
