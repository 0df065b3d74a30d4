"""Starts a real daemon whenever the last has ended. It has the modules loaded, so that takes a tenth of the time."""

import os
import sys

if __name__ == "__main__":
    sys.path.insert(0, sys.argv[1])

    from filelock import FileLock

    from agent_bridge import clients
    from agent_bridge.daemon import main
    from agent_bridge.daemon.connections import mcp, stdio
    from agent_bridge.wire.home import home

    clients.parts("adapter")
    mcp.server_for("", stdio._call_of)
    while True:
        with FileLock(os.path.join(home(), "daemon.lock"), poll_interval=0.005):  # a caller may have been quicker
            pass
        if not os.fork():
            main.main([])
            os._exit(0)
        os.wait()
