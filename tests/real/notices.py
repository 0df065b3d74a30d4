"""A scripted model that does as the bridge's notices ask."""

import html

from tests.rig.script import Call, Shell

NOTICE = "unread message"
LATE_NOTICE = "Call any tool"  # of opencode's plugin
ARM = "mail can wake this session"


def arm(request):
    command = request.text.partition(ARM)[2].splitlines()[1].removesuffix("</hook_context>")
    if request.client == "kimi-code":
        return Shell(html.unescape(command), {"run_in_background": True, "description": "Wait for mail"})
    return Shell(command, {"is_background": True})


def obey(model):
    """Start the waiter and read the inbox, ahead of any later rule."""
    model.on(lambda request: ARM in request.text and NOTICE in request.text, arm, Call("inbox"), times=1000)
    model.on(ARM, arm, times=1000)
    model.on(NOTICE, Call("inbox"), times=1000)
