"""What the rules need to know of this machine's link to others. `machines/` keeps it up to date."""

from collections.abc import Callable

from agent_bridge.kernel.context import Runtime, Service
from agent_bridge.store import records


class ThisMachine(Service):
    def __init__(self, hub: Runtime) -> None:
        super().__init__(hub)
        self.name: str = records.fact(hub.store.tx, "machine", "")  # kept after `unlink`, as others know it
        self.allowed: set[str] = set()  # what its owner lets other machines use, while it is linked
        self.changed: set[str] = set()  # the machines whose outbox has grown
        # Whether what the store says of that machine's sessions is true at this moment.
        self.is_current: Callable[[str], bool] = lambda machine: True
