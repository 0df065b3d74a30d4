"""What is said about landings. Those of one batch are told in one message, when none of them is still on its way."""

from collections import defaultdict

from agent_bridge.core.mail.posting import draft, post
from agent_bridge.core.tasks import results
from agent_bridge.kernel.context import Context
from agent_bridge.model.landing import Landing
from agent_bridge.model.mail import Part
from agent_bridge.model.sessions import BRIDGE, HUMAN
from agent_bridge.model.text import PREVIEW, joined, listing, one_line, quote
from agent_bridge.store import landings, sessions, tasks

ROOM_FOR_ANSWERS = 1_000  # characters, shared by the tasks of one message
ROOM_FOR_OUTPUT = 1_500


def describe(ctx: Context, landing: Landing) -> str:
    """Say in a sentence or two how the landing stands."""
    ref = landing.ref
    if landing.state == "landed":
        return joined(" ", _landed(ref, landing), landing.note)
    if landing.state == "failed":
        return joined(" ", f"{ref} did not land on {landing.target}.", fault(landing), landing.note)
    if landing.state == "mending":
        mender = sessions.name_of(ctx.tx, landing.author or BRIDGE)
        sent = f"It went back to {mender} as t{landing.mend_task}, and lands once it is mended."
        return joined(" ", f"{ref} has not landed yet.", fault(landing), sent, landing.note)
    if landing.state == "held":
        return f"{ref} lands on {landing.target} once the human allows a{landing.approval}."
    if landing.state == "expected":
        return f"{ref} lands on {landing.target} once it is done."
    if landing.note:
        return f"{ref} waits to land on {landing.target}. {landing.note} It then lands by itself."
    return f"{ref} is queued to land on {landing.target}."


def fault(landing: Landing) -> str:
    if landing.fault == "conflict":
        return f"It conflicts with {landing.target} in {listing(landing.files.splitlines())}."
    if landing.fault == "red":
        return f"Merged with {landing.target}, it fails the check."
    return ""


def _landed(refs: str, landing: Landing) -> str:
    if not landing.merged:
        return f"{refs}: nothing to land, since {landing.target} has it all."
    if landing.checked:
        return f"{refs} landed on {landing.target}, where {landing.checked} passed."
    return f"{refs} landed on {landing.target}. Nothing was checked, since no check is set."


def summary(ctx: Context, group: list[Landing]) -> str:
    """Describe several landings. Those that landed alike share a line."""
    alike: defaultdict[str, list[Landing]] = defaultdict(list)
    for each in group:
        if each.state == "landed":
            alike[_landed("", each)].append(each)
    lines = [_landed(", ".join(each.ref for each in same), same[0]) for same in alike.values()]
    lines += [f"{each.ref}: {each.note}" for each in group if each.state == "landed" and each.note]
    with_output = [each for each in group if each.state == "failed" and each.output]
    for each in group:
        if each.state != "landed":
            lines.append(describe(ctx, each))
        if each in with_output:
            lines.append(_end_of(each.output, ROOM_FOR_OUTPUT // len(with_output)))
    return "\n".join(lines)


def _end_of(output: str, room: int) -> str:
    """Quote a check's output. Its first line names the command."""
    first, _, rest = output.partition("\n")
    return quote(output if len(rest) <= room else f"{first}\n…{rest[-room:]}")


def tell(ctx: Context) -> None:
    """Tell each asker of the batches that have come to rest."""
    batches: defaultdict[tuple[int, str], list[Landing]] = defaultdict(list)
    for each in landings.untold(ctx.tx):
        batches[each.asker, each.batch].append(each)
    for members in batches.values():
        news = [each for each in members if not each.is_open or each.is_stuck]
        for each in news:
            _release_result(ctx, each)
        if news and not any(_is_on_its_way(ctx, each) for each in members):
            _post(ctx, news)


def told_directly(ctx: Context, shown: list[Landing]) -> list[int]:
    """Note that a result has told the caller of these landings. Returns the messages that would only repeat it."""
    mine = [each for each in shown if each.asker == ctx.caller.id and not each.holds_result]
    for each in mine:
        if each.notice is None and (each.is_stuck or not each.is_open):
            landings.update(ctx.tx, each, notice=0)
    ids = {each.id for each in mine}
    notices = {each.notice for each in mine if each.notice}
    return [notice for notice in notices if landings.told_by(ctx.tx, notice) <= ids]


def _is_on_its_way(ctx: Context, landing: Landing) -> bool:
    if landing.state == "expected" and landing.task:
        task = tasks.known(ctx.tx, landing.task)
        stuck = [task, *tasks.priors(ctx.tx, task.id)] if task.status == "pending" else [task]
        return not any(tasks.is_stuck(ctx.tx, each.id) for each in stuck)
    return landing.is_open and not landing.is_stuck


def _release_result(ctx: Context, landing: Landing) -> None:
    """Let the calls that wait for the task end. Its result itself is told with the batch."""
    task = tasks.get(ctx.tx, landing.task or 0)
    if landing.holds_result and task and task.notice is None and task.ended_at:
        results.told_otherwise(ctx, task)


def _post(ctx: Context, news: list[Landing]) -> None:
    finished = [tasks.known(ctx.tx, each.task) for each in news if each.task and each.holds_result]
    room = PREVIEW // 2 if len(finished) == 1 else ROOM_FOR_ANSWERS // max(1, len(finished))
    text: list[Part] = [summary(ctx, news)]
    if len(finished) > 1:
        text.append("\nTheir answers begin as follows. Each task has its whole answer.")
    for task in finished:
        answer, committed = results.split(ctx, tasks.parts(ctx.tx, task.id)[0])
        if len(finished) > 1:
            opening = answer.start.partition("\n\n")[0]
            text += ["\n", quote(f"t{task.id}: {one_line(opening, max(40, room))}")]
        else:
            text += ["\n", *results.titled(task), " answered:\n", *results.excerpt(answer.start, room, task.id)]
            if committed:
                text.append(f"\n{committed}")
    about = news[0].task if len(news) == 1 else None
    message = draft(ctx, text, "result", sender=BRIDGE, task=about, for_human=news[0].asker == HUMAN)
    # Another task of the same turn may be open still, and then its end is what wakes the asker.
    more = any(tasks.batch_has_more(ctx.tx, task) for task in finished)
    post(ctx, message, sessions.get(ctx.tx, news[0].asker), quiet=more)
    for task in finished:
        tasks.update(ctx.tx, task, notice=message.id)
    for each in news:
        landings.update(ctx.tx, each, notice=message.id, holds_result=False)
