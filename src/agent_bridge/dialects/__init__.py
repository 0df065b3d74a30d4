"""Other bridges' tool names, over our operations. A dialect translates, and has no state or rule of its own."""

from functools import cache
from importlib import import_module

from agent_bridge.dialects.toolsets import Toolset
from agent_bridge.model.errors import BadInput

NAMES = ("board", "claude-bridge", "opencode-agent-bridge", "agent-comm-hub")
# After a name, for a client that itself puts the server's name before each tool's.
UNPREFIXED = ":unprefixed"


def known(name: str) -> bool:
    return name.removesuffix(UNPREFIXED) in NAMES


@cache
def toolset(name: str) -> Toolset:
    if not known(name):
        raise BadInput(f"There is no dialect {name[:60]!r}.", f"Use one of: {', '.join(NAMES)}.")
    module = import_module(f"{__name__}.{name.removesuffix(UNPREFIXED).replace('-', '_')}")
    made: Toolset = module.DIALECT(unprefixed=name.endswith(UNPREFIXED))
    return made
