"""What a delegator is told of a task that is going nowhere. Each notice names a next step that suits the cause."""

from agent_bridge.model.hints import Blank, Hint, hint
from agent_bridge.model.mail import Part, Quoted
from agent_bridge.model.sessions import Session
from agent_bridge.model.tasks import Assignment, Stuck, Task
from agent_bridge.model.text import Kept, one_line

MOST_CHARACTERS = 600  # of a problem


def stalled(task: Task, part: Assignment) -> list[Part]:
    ref = f"t{task.id}"
    return [f"{ref} is not finished: {one_line(part.problem, MOST_CHARACTERS)}. ", *next_steps(ref, part.stuck)]


def blocked(task: Task, part: Assignment, delegator: Session, successor: str) -> list[Part]:
    """Word the notice of a blocked task. Its `result` holds the assignee's note, or more about the bridge's finding."""
    head, steps = f"t{task.id} is blocked. ", next_steps(f"t{task.id}", part.stuck, successor)
    if part.stuck:
        problem = one_line(part.problem, MOST_CHARACTERS).rstrip(".")
        details = part.result.removeprefix(part.problem).lstrip(". \n")
        if details:
            return [f"{head}{problem}. ", *steps, "\n", Quoted(Kept(details, part.result_rest))]
        return [f"{head}{problem}. ", *steps]
    if delegator.kind != "agent":  # a program may take all that follows the head for the note
        return [head, Quoted(part.whole_result)]
    return [head, Quoted(part.whole_result), "\n", *steps]


def next_steps(ref: str, cause: Stuck, successor: str = "") -> list[str | Hint]:
    """Say what can be done about the task. No cause means that its assignee has reported it blocked."""
    reply = hint("send", reply_to=ref, text=Blank("TEXT"))
    move = hint("handoff", source=ref, to=successor or Blank("SESSION_OR_CLIENT"))
    give_up: list[str | Hint] = ["To give up, use ", hint("cancel", ref=ref), "."]
    if not cause:
        return ["To give it what it needs, use ", reply, ". ", *give_up]
    if cause == "check":
        return ["The human has been asked to mend the check. ", *give_up]
    if cause == "nobody_free":
        return ["It keeps waiting. ", *give_up]
    if cause == "limited":  # it would not read a reply
        return ["To move it, use ", move, ". ", *give_up]
    return ["To prompt it, use ", reply, ". To move it, use ", move, ". ", *give_up]
