"""Giving a task to a window that reads its mail only when the human prompts it."""

from tests.rig.desk import word
from tests.rig.script import Call


def task(desk, ref):
    return desk.peer.tasks([ref]).tasks[0]


def take_task(desk, window, *steps):
    """Have the session read a new task on the human's prompt, then take `steps`."""
    ref = desk.peer.delegate(window.name, "Count the files.").id
    desk.model.on(prompt := word("look"), Call("inbox"), *steps)
    window.prompt(prompt)
    return ref


def drop_task(desk, window, ref):
    desk.peer.cancel(ref)
    window.turn(word("look"), Call("inbox"))
