"""A model provider of the user's own. Copilot CLI reads it from variables, except under its SDK's protocol."""

import re
from collections.abc import Mapping

from agent_bridge.clients.driver import Json

PREFIX = "COPILOT_PROVIDER_"
TEXTS = {
    "BASE_URL": "baseUrl",
    "TYPE": "type",
    "API_KEY": "apiKey",
    "API_KEY_COMMAND": "apiKeyCommand",
    "BEARER_TOKEN": "bearerToken",
    "WIRE_API": "wireApi",
    "TRANSPORT": "transport",
    "MODEL_ID": "modelId",
    "WIRE_MODEL": "wireModel",
}
NUMBERS = {"MAX_PROMPT_TOKENS": "maxPromptTokens", "MAX_OUTPUT_TOKENS": "maxOutputTokens"}


def own_provider(env: Mapping[str, str]) -> Json:
    """Return the provider that the variables describe, or nothing if the user relies on a GitHub login."""
    given = {name.removeprefix(PREFIX): value for name, value in env.items() if name.startswith(PREFIX) and value}
    if "BASE_URL" not in given:
        return {}
    provider: Json = {key: given[name] for name, key in TEXTS.items() if name in given}
    provider |= {key: int(given[name]) for name, key in NUMBERS.items() if given.get(name, "").isdecimal()}
    if "AZURE_API_VERSION" in given:
        provider["azure"] = {"apiVersion": given["AZURE_API_VERSION"]}
    if "HEADERS" in given:
        lines = [line.partition(":") for line in re.split(r"\n|\\n", given["HEADERS"])]
        provider["headers"] = {name.strip(): value.strip() for name, colon, value in lines if colon}
    return provider
