"""The pages without a browser: any address, any size of store."""

from types import SimpleNamespace

from hypothesis import given, settings
from hypothesis import strategies as st

from agent_bridge.web import pages
from agent_bridge.web.pages import VIEWS
from agent_bridge.web.views.page import Query
from bench.seed import seed
from tests.jobs.stage import spawn
from tests.world import World

NEED_THE_INDEXER = {"search", "transcript", "usage", "today"}
COUNT_EVERYTHING = {"tasks", "topics", "review"}


def seeded(folder, messages):
    folder.mkdir()
    stage = SimpleNamespace(home=folder, sandbox=SimpleNamespace(project=folder))
    busiest = seed(stage, messages=messages, tasks=messages // 10)[0]
    return World(folder), busiest.name


def test_no_address_breaks_a_page(tmp_path):
    world, name = seeded(tmp_path / "store", 200)
    keys = st.sampled_from([name, "human", "bridge", "api", "m1", "m150", "t1", "t20", "d1", "d1.9"]) | st.text()
    numbers = st.sampled_from([0, 1, 150, 10**15])
    places = st.sampled_from(sorted(set(VIEWS) - NEED_THE_INDEXER))

    options = dict.fromkeys(("before", "after", "keep", "part", "skip", "against"), numbers)
    options |= dict.fromkeys(("only", "q", "who", "project", "mark"), st.just("") | keys)

    @given(st.builds(Query, page=places, key=keys, raw=st.booleans(), **options))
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
        world.run(pages.draw(world.hub, Query("sessions", project="none")))["regions"]["page"][1].count("#/session/")
        == 45
    )


def test_no_page_reads_more_of_a_larger_store_than_it_must_count(tmp_path):
    def steps(messages):
        world, name = seeded(tmp_path / str(messages), messages)
        keys = {"session": name, "group": "api", "topic": "api-review", "thread": "m1", "message": "m1"}
        keys |= {"task": "t1", "task-mail": "t1", "report": "t1", "doc": "d1"}
        counts = dict.fromkeys(set(VIEWS) - NEED_THE_INDEXER, 0)

        def count():
            counts[page] += 1
            return False

        with world:
            assignee = world.human.tasks(["t1"]).tasks[0].assignees[0].name
            for page in counts:
                world.hub.store._connection.set_progress_handler(count, 100)
                query = Query(page, keys.get(page, ""), who=assignee if page == "report" else "")
                assert world.run(pages.draw(world.hub, query))["page"]["title"] not in ("Not found", "Not shown")
        return counts

    small, large = steps(3000), steps(24_000)
    assert {page for page in small if large[page] > 2 * small[page]} <= COUNT_EVERYTHING
    # A true count has to pass over what it counts, but cheaply: a few of SQLite's steps for each message.
    assert all(100 * (large[page] - small[page]) < 5 * 21_000 for page in COUNT_EVERYTHING), (small, large)


def test_a_job_that_has_stopped_at_its_limit_is_not_listed_as_ended(world):
    job = spawn(world.human)
    job.finish("You've hit your usage limit. Try again in 3 hours.", "blocked")
    job.tell(leaving=True)
    page = world.run(pages.draw(world.hub, Query("jobs")))["regions"]["page"][1]
    assert job.record.state == "ended" and "Under way" in page and "Lately ended" not in page
