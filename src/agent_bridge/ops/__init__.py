"""One function for each operation. Its tool, subcommand, route, Python method and reference entry follow from it."""

import pkgutil
from functools import cache
from importlib import import_module
from typing import Any

from agent_bridge.kernel.declare import DECLARED, Op


@cache
def operations() -> dict[str, Op[..., Any]]:
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    return dict(sorted(DECLARED.items()))
