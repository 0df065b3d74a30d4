"""A model provider of the user's own. Copilot CLI reads it from variables, except under its SDK's protocol."""

import re
from collections.abc import Mapping

from agent_bridge.clients.driver import Json

PREFIX = "COPILOT_PROVIDER_"
# The protocol has the same names, in camel case.
TEXTS = (
    *("BASE_URL", "TYPE", "API_KEY", "API_KEY_COMMAND", "BEARER_TOKEN"),
    *("WIRE_API", "TRANSPORT", "MODEL_ID", "WIRE_MODEL"),
)
NUMBERS = ("MAX_PROMPT_TOKENS", "MAX_OUTPUT_TOKENS")


def own_provider(env: Mapping[str, str]) -> Json:
    """Return the provider that the variables describe, or nothing if the user relies on a GitHub login."""
    given = {name.removeprefix(PREFIX): value for name, value in env.items() if name.startswith(PREFIX) and value}
    if "BASE_URL" not in given:
        return {}
    provider: Json = {_camel_case(name): given[name] for name in TEXTS if name in given}
    provider |= {_camel_case(name): int(given[name]) for name in NUMBERS if given.get(name, "").isdecimal()}
    if "AZURE_API_VERSION" in given:
        provider["azure"] = {"apiVersion": given["AZURE_API_VERSION"]}
    if "HEADERS" in given:
        lines = [line.partition(":") for line in re.split(r"\n|\\n", given["HEADERS"])]
        provider["headers"] = {name.strip(): value.strip() for name, colon, value in lines if colon}
    return provider


def _camel_case(name: str) -> str:
    first, *rest = name.lower().split("_")
    return first + "".join(map(str.capitalize, rest))
