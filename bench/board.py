"""The board, in Chromium: its first page on a large store, a large diff, and what an open tab costs `send`."""

import time
from contextlib import ExitStack, closing
from functools import partial

from bench.seed import PROJECTS, Prose, seed
from bench.stage import stage
from bench.table import within
from bench.timing import Took, medians
from tests.board.browser import launch, sign_in
from tests.rig.clients import ClaudeCode
from tests.rig.model import Model
from tests.rig.script import Say, Shell

# From the start of navigation until the frame that shows the page has been drawn. A diff counts once it has lines.
STOPWATCH = """window.drawn = new Promise((done) => new MutationObserver((_, watcher) => {
  if (!document.querySelector(location.hash.startsWith("#/task/") ? ".diff .line" : "#scroll")) return;
  watcher.disconnect();
  requestAnimationFrame(() => setTimeout(() => done(performance.now() / 1000)));
}).observe(document, { childList: true, subtree: true }));"""
ANSWER = "performance.getEntriesByType('resource').filter((each) => each.name.includes('/view'))[0].duration / 1000"


def live_team(stack, messages, people):
    """A stage on which `people` sessions are connected, and the driver of one of them."""
    seeded = []
    fill = partial(seed, messages=messages, tasks=messages // 50, people=people)
    made = stack.enter_context(stage(lambda each: seeded.extend(fill(each))))
    for number, session in enumerate(seeded):
        known = session.client == "claude-code"
        if not (folder := made.sandbox.root / PROJECTS[number % len(PROJECTS)]).exists():
            made.sandbox.repository(folder.name)
        driver = made.window(session.native_id, folder) if known else made.driver(f"other-{number}")
        stack.enter_context(closing(driver)).call("me", status=session.title)
    return made, driver


def wide_job(team):
    """The task of a real Claude Code job, with a scripted model, that has changed 200 files."""
    sandbox = team.sandbox
    folder = sandbox.repository("wide")
    (folder / "make.sh").write_text('for n in $(seq 200); do seq -f "value_%g = $n * $1" 40 > "part_$n.py"; done')
    sandbox.run("sh", "-c", "sh make.sh 1 && git add . && git commit -qm Parts", cwd=folder)
    team.configure(f'[projects."{folder}"]\nallow = ["sh make.sh 2"]')
    with Model() as model:
        ClaudeCode(sandbox, model)
        model.on("Double them", Shell("sh make.sh 2"), Say("They are doubled."))
        options = ("--access", "edit", "--worktree", "--wait", "120")
        task = team.json("spawn", "claude-code", "Double them", *options, cwd=folder, timeout=150)["id"]
    assert len(team.human.diff(task, limit=0).files) == 200
    return task


def rows(quick):
    messages, people = (10_000, 50) if quick else (100_000, 200)
    prose = Prose(2)
    with ExitStack() as stack:
        (small, _), (large, sender) = live_team(stack, 5, 4), live_team(stack, messages, people)
        reviewed = stack.enter_context(stage())
        task = wide_job(reviewed)
        context = stack.enter_context(launch()).new_context(viewport={"width": 1440, "height": 900})
        context.add_init_script(STOPWATCH)
        for each in (small, reviewed):
            sign_in(context, each).close()
        page = sign_in(context, large)
        reader = large.join("reader")

        def send(number):
            for _ in range(number):
                sender.call("send", to="reader", text=prose())

        def load(team, fresh=0, measure="window.drawn", place=""):
            page.goto("about:blank")
            send(fresh)  # so that no message on the page has been rendered before
            page.goto(f"{team.human.status().url}/#/{place}")
            page.evaluate("window.drawn")
            return Took(page.evaluate(measure))

        full, empty = medians(partial(load, large, 30), partial(load, small), rounds=2 if quick else 5, each=3)
        size = f"{messages:,} messages and {people} live sessions"
        yield within(f"First page, drawn, with {size}", full, empty, "5 messages, 4 sessions", at_most=2)
        full, empty = medians(partial(load, large, 30, ANSWER), partial(load, small, 0, ANSWER), rounds=1, each=5)
        yield within("Of that, the daemon's answer", full, empty, "5 messages, 4 sessions")

        diff = partial(load, reviewed, place=f"task/{task}")
        wide, first = medians(diff, partial(load, small), rounds=2 if quick else 5, each=3)
        yield within(
            "A task with a diff of 200 files, until its first lines are drawn", wide, first, "first page", at_most=3
        )

        def sends(tab):
            """The mean of a long run, since an update delays only the few sends that meet it."""
            load(large) if tab else page.goto("about:blank")
            began, number = time.perf_counter(), 0
            while (took := time.perf_counter() - began) < (1 if quick else 3):
                send(20)
                number += 20
            reader.inbox()
            return Took(took / number)

        watched, alone = medians(partial(sends, True), partial(sends, False), rounds=3, each=1)
        yield within("`send`, non-stop, with a tab open on that board", watched, alone, "no tab", at_most=1.2)
