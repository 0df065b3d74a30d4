"""What holds for each client that hears of mail only through its hooks."""

from tests.real.notices import NOTICE
from tests.real.tasks import drop_task, take_task, task
from tests.rig.desk import word
from tests.rig.script import Call, Hold, Say


def check_that_late_mail_continues_the_turn(desk, window):
    desk.model.on("think", hold := Hold(), Say("Thought."))
    desk.model.on(NOTICE, Call("inbox"), Say(end := word("end")))
    window.prompt("think")
    hold.reached()
    desk.peer.send(window.name, text := word("mail"))
    hold.release()
    assert desk.model.wait(text).roles(text) == ["tool"]
    window.wait_for(end)
    desk.reaches(window, "idle")
    assert NOTICE not in " ".join(each.text for each in desk.peer.read(window.name).entries if each.role == "user")


def check_that_escape_ends_busy_and_flags_the_task(desk, window):
    ref = take_task(desk, window, hold := Hold())
    hold.reached()
    assert desk.state(window.name) == "busy"
    window.escape()
    desk.reaches(window, "idle")
    assert "interrupted" in task(desk, ref).problem
    drop_task(desk, window, ref)
