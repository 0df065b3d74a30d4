"""`search.exclude`: how it may be spelled, and that no operation shows an outsider the project's text."""

import msgspec
import pytest

from agent_bridge import config
from agent_bridge.catalog import operations
from agent_bridge.model.errors import BadInput, BridgeError, Forbidden
from agent_bridge.system import exclusions
from tests.history import formats
from tests.history.formats import OTHER, SESSION
from tests.world import World

WORD = "salaries"


@pytest.fixture
def payroll(shelf, monkeypatch):
    monkeypatch.setenv("HOME", str(shelf.home))
    for name in "Payroll/src", "Payroll-eu", "shop":
        (shelf.home / "work" / name).mkdir(parents=True)
    (shelf.home / "link").symlink_to(shelf.home / "work")
    formats.claude(shelf.home, [("user", f"plan {WORD}")], folder=shelf.home / "work/Payroll/src")
    formats.claude(shelf.home, [("user", "plan carts")], OTHER, folder=shelf.home / "work/shop")
    return shelf.home / "work/Payroll"


@pytest.mark.parametrize(
    "written",
    [
        *("~/work/Payroll", " ~/work/Payroll/ ", "$HOME/work/Payroll", "${HOME}/work/Payroll", "work/Payroll"),
        *("~/work/Payroll/*", "~/work/Payroll/**", "~/work/Pay*", "**/Payroll", "~/*/Payroll", "~/link/Payroll"),
        *("./work/shop/../Payroll", "~/link/Pay*"),
    ],
)
def test_ordinary_spellings_exclude_the_folder_even_once_it_is_deleted(shelf, payroll, written):
    shelf.settings.exclude = [written]
    assert shelf.texts("plan") == ["plan carts"]
    (payroll / "src").rmdir(), payroll.rmdir()
    shelf.restart()
    shelf.path.unlink()
    assert shelf.texts("plan") == ["plan carts"]


@pytest.mark.parametrize("written", ["~/work/Payrol", "Payroll", "~/work/payroll", "~/wrok/Payroll"])
def test_an_entry_that_names_nothing_stops_history_and_says_what_was_meant(shelf, payroll, written, monkeypatch):
    monkeypatch.setattr(exclusions, "IGNORES_CASE", False)
    shelf.settings.exclude = [written]
    for ask in lambda: shelf.search("plan"), lambda: shelf.read(SESSION), shelf.sessions:
        with pytest.raises(BadInput, match=r"no folder .* Did you mean .*work/Payroll\?"):
            ask()


def test_an_excluded_folder_without_sessions_may_be_deleted(shelf, payroll):
    shelf.settings.exclude = ["~/work/Payroll-eu"]
    assert len(shelf.texts("plan")) == 2
    (shelf.home / "work/Payroll-eu").rmdir()
    shelf.restart()
    assert len(shelf.texts("plan")) == 2


@pytest.mark.parametrize("written", ["", "$NOT_SET/payroll", "~nobody-here/payroll"])
def test_an_entry_that_can_be_no_path_is_refused(written):
    with pytest.raises(ValueError, match=r"search\.exclude"):
        config.parse(f'[search]\nexclude = ["{written}"]')


def test_letter_case_counts_for_nothing_where_disks_ignore_it(monkeypatch):
    monkeypatch.setattr(exclusions, "IGNORES_CASE", True)
    found = exclusions.Exclusions(["/users/ada/code/caf\u00e9"])
    assert found.cover("/Users/Ada/Code/Cafe\u0301/src") and not found.cover("/Users/Ada/Code/Cafe")


def work_in(world, folder):
    ana, bo = world.agent("ana", folder=folder), world.agent("bo", folder=folder)
    ana.prompt(f"raise the {WORD}")
    ana.me(status=f"on {WORD}")
    ana.send("bo", f"mind the {WORD}", topic="pay")
    ana.send("human", f"which {WORD}?", ask=True)
    done, blocked = (ana.delegate("bo", f"sum the {WORD}") for _ in range(2))
    bo.inbox()
    bo.report(done.id, "done", note=f"{WORD} summed")
    bo.report(blocked.id, "blocked", note=f"{WORD} missing")
    ana.save(f"On {WORD}", f"all {WORD}", context=WORD)
    return ana, bo


def test_no_operation_shows_an_outsider_the_text_of_an_excluded_project(tmp_path):
    (inside := tmp_path / "payroll").mkdir()
    (tmp_path / "home").mkdir()
    with World(tmp_path / "home", search=config.Search([str(inside)])) as world:
        ana, bo = work_in(world, inside)
        outsider = world.agent("cy", folder=tmp_path)
        asked = [(name, {}) for name, op in operations().items() if op.reads and name not in ("index", "usage")]
        refs = ["m1", "m2", "m3", "t1", "t2", "d1", "docs", "all", "mail:bo", "topic:pay"]
        asked += [(name, {"ref": ref}) for name in ("read", "show") for ref in refs]
        asked += [("brief", {"of": "ana"}), ("brief", {"of": "human"}), ("log", {"of": "bo"}), ("who", {"query": WORD})]
        asked += [("tasks", {"scope": "all"}), ("tasks", {"ids": ["t1"]}), ("digest", {"scope": "all", "since": "1d"})]
        asked += [("handoff", {"source": "bo", "to": "cy"}), ("export", {"folder": str(tmp_path / "out")})]
        answered = 0
        for name, arguments in asked:
            try:
                shown = msgspec.json.encode(getattr(outsider, name)(**arguments)).decode()
                answered += 1
            except BridgeError as error:
                shown = str(error)
            assert WORD not in shown, (name, arguments)
        assert answered > 15 and outsider.who(query=WORD).sessions == []
        assert not [path for path in (tmp_path / "out").rglob("*.*") if WORD in path.name + path.read_text()]
        with pytest.raises(Forbidden):
            outsider.backup(str(tmp_path / "copy.db"))

        assert WORD in bo.show("d1").text and WORD in bo.show("m2").text and WORD in world.human.show("t1").text
        sent, saved = ana.send("cy", f"{WORD} for you"), ana.save("Shared", WORD, context="c", to="cy")
        assert WORD in outsider.show(sent.id).text and WORD in outsider.show(saved.id).text


def test_prompts_that_were_stored_before_the_exclusion_are_erased(tmp_path):
    (tmp_path / "home").mkdir()
    with World(tmp_path / "home") as world:
        world.agent("ana", folder=tmp_path).prompt(WORD)
        assert WORD in world.human.who().render()
    with World(tmp_path / "home", search=config.Search([str(tmp_path)])) as world:
        world.settle()
        assert WORD not in world.human.who(past=True).render()
