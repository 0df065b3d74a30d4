"""Loading the MCP SDK. It takes a fifth of a second and half of the daemon's memory, so it waits for its first use."""

import gc
from functools import cache
from importlib import import_module


@cache
def load() -> None:
    from pydantic import BaseModel

    # The SDK has hundreds of models, and a server validates a few. Each is then built when it is first needed.
    BaseModel.model_config["defer_build"] = True
    import_module("mcp")
    gc.freeze()  # a collection that walked the SDK would hold up every call for tens of milliseconds
