"""A realistic team for the screenshots and for the tests that visit every page. No model is involved."""

import itertools
import time

from tests.history import formats

CAST = [
    ("claude-lead", "claude-code", "checkout", "main", "Planning the refunds release"),
    ("codex-api", "codex-mcp-client", "checkout", "refunds", "Making refunds idempotent"),
    ("gemini-review", "gemini-cli-mcp-client", "checkout", "review", "Reviewing the migration"),
    ("claude-ui", "claude-code", "storefront", "refund-form", "Building the refund form"),
    ("opencode-e2e", "opencode", "storefront", "e2e", "Waiting for the form"),
]
PLAN = """## Goal
A customer can refund part of an order, and a retried request never pays twice.

## Steps
1. Add the `refunds` table, with a unique `(order_id, request_key)`.
2. `POST /orders/{id}/refunds`, behind the flag `partial_refunds`.
3. The form in the storefront, then end-to-end tests.

| Risk | Answer |
|---|---|
| Two refunds race | Lock the order's row |
| The provider times out | Retry with the same key |
"""
FIX = """Good catch. The order's row is locked now, so the second refund sees the first:
```python
order = await Order.get(order_id, for_update=True)
if amount > order.paid - order.refunded:
    raise RefundTooLarge(order.id)
```"""
TURNS = [("user", "Why can a refund be paid twice?"), ("assistant", FIX)]


def join(team, name, client, project, branch, status):
    """A shim holds the session open under its client's name, and the Python API speaks for it."""
    sandbox = team.sandbox
    folder = sandbox.root / project
    if not folder.exists():
        sandbox.repository(project)
    if branch != "main":
        sandbox.run("git", "worktree", "add", "-b", branch, sandbox.root / branch, cwd=folder)
        folder = sandbox.root / branch
    team.mcp(name, client=client, cwd=folder).call("who")
    bridge = team.script(name)
    bridge.me(status=status)
    return bridge


def play(team):
    everyone = lead, api, review, ui, _ = [join(team, *each) for each in CAST]
    team.human.group("release", add=[name for name, *_ in CAST])
    team.human.send("claude-lead", "Ship partial refunds today. Split the work as you see fit.")
    lead.save("Partial refunds: plan", PLAN, context="The checkout service and the storefront.")
    table = lead.delegate("codex-api", "Add the refunds table").id
    endpoint = lead.delegate("codex-api", "Build the refund endpoint", after=[table], deliverable="A branch").id
    form = lead.delegate("claude-ui", "Build the refund form", after=[table]).id
    api.report(table, "done", note="The migration is in `0042_refunds.sql`, and runs both ways.")
    lead.delegate("opencode-e2e", "Test a refund end to end", after=[endpoint, form])
    lead.delegate("gemini-review", "Review the release", after=[endpoint, form])
    api.report(endpoint, "working", progress=70, note="The happy path passes. Retries are next.")
    ui.report(form, "working", progress=35)
    api.save("State of the refund endpoint", "Retries are next.", context="Branch refunds.", kind="snapshot")
    found = review.send("codex-api", "Two refunds at once can both pass the check in `refund()`.", topic="refunds")
    api.send(text=FIX, reply_to=found.id)
    review.send("#release", "The migration is safe to run while the shop is open.", priority="fyi")
    for each in everyone:
        each.inbox()
    lead.send("claude-ui", "The endpoint returns **409** when the amount is too large. Show what is left.")
    ui.inbox()
    ui.send("human", "Should a refund need a reason, or is that field optional?", ask=True)
    api.send("human", "May I turn on `partial_refunds` in staging?", ask=True)
    lead.save("Partial refunds: plan", PLAN.replace("order's row", "order's row until the commit"), context="The shop.")
    keys = lead.delegate("gemini-review", "Try a refund against the provider's sandbox").id
    review.report(keys, "blocked", note="The sandbox key in `.env` has expired.")
    for number, project in enumerate(("checkout", "storefront")):
        spend(team.sandbox, project, (formats.SESSION, formats.OTHER)[number], 9 - 4 * number)
    return everyone


def spend(sandbox, project, session, rate):
    """Write a transcript with a few exchanges on each of the last 20 days."""
    records = []
    for day in range(20):
        step = int(time.time() - formats.START - (19 - day) * 86_400) // 10 - 60
        for turn in range(1 + day * rate % 4):
            records += formats.claude_records(TURNS, sandbox.root / project, step + 2 * turn)
            usage = {"input_tokens": 9000 * rate, "output_tokens": 2500 * rate, "cache_read_input_tokens": 400_000}
            records[-1]["message"] |= {"id": f"{project}-{day}-{turn}", "model": "claude-sonnet-4-5", "usage": usage}
    for before, record in itertools.pairwise(records):
        record["parentUuid"] = before["uuid"]
    formats.append(formats.claude_path(sandbox.home, session), records)


PAGES = ["", "today", "review", "needs", "inbox", "thread/m7", "message/m8", "topics", "topic/refunds", "group/release"]
PAGES += [
    "session/codex-api",
    f"transcript/{formats.SESSION}?tools=1",
    "sessions",
    "tasks",
    "task/t2",
    "task/t1",
    "jobs",
]
PAGES += ["docs", "doc/d1", "doc/d1?against=1", "search?q=refund+twice", "usage", "cost", "nowhere"]
