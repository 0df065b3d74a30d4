"""Lets coding agents of any vendor find, wake and work with each other."""

# The shim imports this package too, so the API loads on first use, and `typing` not at all.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from agent_bridge.client import Bridge, BridgeError

__all__ = ["Bridge", "BridgeError"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(name)
    from agent_bridge import client

    return getattr(client, name)
