"""The waiter: a background command whose exit wakes an idle session. Only the session's model can start it."""

from contextlib import suppress

import psutil

from agent_bridge.model.events import Answer, Event
from agent_bridge.model.sessions import Session
from agent_bridge.model.text import MARK
from agent_bridge.system import processes

OPTION = "--event Wait"  # turns the hooks' command into the waiter
GONE = f"{MARK} The command that waits for this session's mail is not running."


def request_to_arm(how: str, command: str) -> str:
    return f"{MARK} So that mail can wake this session, first run this {how}. Do not wait for it; carry on.\n{command}"


class Waiter:
    """Decides when to ask again for a waiter that has gone, as one does that starts in the middle of an upgrade."""

    def __init__(self) -> None:
        self.started = False  # the transcript shows that the model has started one since we last asked again
        self._asked_again = False  # a waiter that always fails must not start turns for ever

    def is_missed(self, event: Event, answer: Answer, session: Session) -> bool:
        """Take note of an event, and return whether it ends a turn that should go on to start a waiter."""
        if event.kind == "wait" or event.human:
            self._asked_again = False
        may_continue = event.kind == "stop" and event.carries != "nothing" and not answer.wake
        if not may_continue or not self.started or self._asked_again or _runs_below(session.pid):
            return False
        self.started, self._asked_again = False, True
        return True


def _runs_below(pid: int) -> bool:
    """The process is looked for, since a waiter may be between two daemons, or not yet connected."""
    with suppress(psutil.Error):
        children = psutil.Process(pid).children(recursive=True)
        return any(OPTION in " ".join(processes.command_line(child.pid)) for child in children)
    return False
