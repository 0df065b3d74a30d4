"""The pages without a browser: any text, any address, any size of store."""

from html.parser import HTMLParser
from types import SimpleNamespace

from hypothesis import given, settings
from hypothesis import strategies as st

from agent_bridge.web import pages
from agent_bridge.web.markup import markdown
from agent_bridge.web.views import VIEWS, Query
from bench.seed import seed
from tests.world import World

PIECES = ["<script>", "<img src=x onerror=y>", "</a>", "![", "[", "](", ")", "javascript:y", "java&#x09;script:y"]
PIECES += ["//host", "http://host", "<", ">", '"', " ", "\n", "\n\n", "```", "```python\n", "`", "|a|\n|-:|\n", "[a]: "]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=14).map("".join))
@settings(max_examples=400)
def test_markdown_can_neither_run_nor_load_anything(text):
    class Checker(HTMLParser):
        def handle_starttag(self, tag, attributes):
            assert tag not in ("script", "img", "iframe", "form", "style", "svg")
            assert {name for name, _ in attributes} <= {"href", "target", "rel", "class", "start"}
            assert dict(attributes).get("href", "http:").lower().startswith(("http:", "https:", "mailto:"))

    Checker().feed(markdown(text))


def test_a_document_from_windows_renders_like_any_other():
    assert markdown("\ufeff# Plan\r\n\r\n- one\r\n- two\r\n") == markdown("# Plan\n\n- one\n- two\n")


def test_markdown_neither_hides_a_definition_nor_blows_up_a_table():
    assert "unseen" in markdown("[a]: unseen")
    assert "<td>1</td>" in markdown("a|b\n-|-\n1|2")
    assert len(markdown("|a" * 500 + "\n" + "|-" * 500 + "\n" + "x\n" * 1000)) < 10_000


def seeded(folder, messages):
    folder.mkdir()
    stage = SimpleNamespace(home=folder, sandbox=SimpleNamespace(project=folder))
    busiest = seed(stage, messages=messages, tasks=messages // 10)[0]
    return World(folder), busiest.name


def test_no_address_breaks_a_page(tmp_path):
    world, name = seeded(tmp_path / "store", 200)
    keys = st.sampled_from([name, "human", "bridge", "api", "m1", "m150", "t1", "t20", "d1", "d1.9"]) | st.text()
    numbers = st.sampled_from([0, 1, 150, 10**15])
    places = st.sampled_from(sorted(set(VIEWS) - {"search", "transcript"}))  # those two need the indexer

    @given(st.builds(Query, page=places, key=keys, before=numbers, keep=numbers, part=numbers, only=st.just("") | keys))
    @settings(max_examples=300)
    def draws(query):
        assert 'id="scroll"' in world.run(pages.draw(world.hub, query))["regions"]["page"][1]

    with world:
        draws()


def test_a_crowded_sidebar_keeps_the_chosen_session_and_links_to_the_rest(world):
    for number in range(45):
        world.agent(f"s{number}")
    sidebar = world.run(pages.draw(world.hub, Query("session", "s44")))["regions"]["sidebar"][1]
    assert sidebar.count('class="person') == 40 and "s44" in sidebar and "5 more" in sidebar
    assert (
        world.run(pages.draw(world.hub, Query("sessions", "No project")))["regions"]["page"][1].count("#/session/")
        == 45
    )


def test_no_page_reads_more_of_a_larger_store(tmp_path):
    def steps(messages):
        world, name = seeded(tmp_path / str(messages), messages)
        keys = {"session": name, "group": "api", "topic": "api-review", "thread": "m1", "message": "m1"}
        keys |= {"task": "t1", "task-mail": "t1", "doc": "d1"}
        counts = dict.fromkeys(set(VIEWS) - {"search", "transcript"}, 0)

        def count():
            counts[page] += 1
            return False

        with world:
            for page in counts:
                world.hub.store._connection.set_progress_handler(count, 100)
                assert world.run(pages.draw(world.hub, Query(page, keys.get(page, ""))))["page"]["title"] != "Not found"
        return counts

    small, large = steps(3000), steps(24_000)
    assert {page: (small[page], large[page]) for page in small if large[page] > 2 * small[page]} == {}
