"""A subcommand for each operation. The command line uses them for help and completion, the daemon to parse."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import click

from agent_bridge.catalog import operations
from agent_bridge.kernel.declare import Op, Parameter
from agent_bridge.model import refs
from agent_bridge.model.errors import BadInput

TYPES: dict[str, click.ParamType[Any]] = {"integer": click.INT, "number": click.FLOAT}


def shared_options() -> list[click.Parameter]:
    return [
        click.Option(["--as", "as_"], metavar="NAME", help="Act as this script's own session, made on first use."),
        click.Option(["--json", "json_"], is_flag=True, help="Print the result as JSON."),
    ]


def _parameter(each: Parameter, default: object, completer: Callable[..., list[str]] | None) -> click.Parameter:
    schema = each.schema
    kind = click.Choice(schema["enum"]) if "enum" in schema else TYPES.get(schema["type"], click.STRING)
    many = schema["type"] in ("array", "object")
    complete = completer if each.name in ("to", "sender", "session", "of", "ref", "add", "remove") else None
    if each.positional:
        # Whether one is missing is for `parse` to say, as an optional one may come before it.
        name = each.name.upper() + "..." * many
        metavar = name if each.required else f"[{name}]"
        return click.Argument(
            [each.name], False, type=kind, nargs=-1 if many else 1, metavar=metavar, shell_complete=complete
        )
    flag = [f"--{each.name.replace('_', '-')}"]
    help = schema.get("description", "") + " (KEY=VALUE)" * (schema["type"] == "object")
    if schema["type"] == "boolean":
        flag = [f"{flag[0]}/--no-{flag[0][2:]}"] if default else flag
        return click.Option(flag, is_flag=True, default=default, help=help)
    return click.Option(flag, type=kind, multiple=many, required=each.required, help=help, shell_complete=complete)


def command(op: Op[..., Any], completer: Callable[..., list[str]] | None = None) -> click.Command:
    given = op.parameters.values()
    notes = [
        f"{each.name.upper()}: {each.schema['description']}."
        for each in given
        if each.positional and "description" in each.schema
    ]
    notes += [
        f"{each.name.upper()}: {', '.join(each.schema['enum'])}."
        for each in given
        if each.positional and "enum" in each.schema
    ]
    notes += ["A text given as - is read from standard input."] * any(each.long for each in given)
    parameters = [_parameter(each, op.signature.parameters[each.name].default, completer) for each in given]
    parameters += shared_options()
    return click.Command(op.name, params=parameters, help="\n\n".join([op.doc, *notes]))


@dataclass
class Parsed:
    op: Op[..., Any]
    arguments: dict[str, Any]
    name: str
    json: bool


@cache
def _parser(name: str) -> click.Command:
    return command(operations()[name])


def parse(raw: list[bytes], stdin: bytes) -> Parsed:
    try:
        args = [arg.decode() for arg in raw]
        at = next(at for at, arg in enumerate(args) if arg[:1] != "-" and args[at - 1 : at] != ["--as"])
        op = operations()[args.pop(at)]
        values = _parser(op.name).make_context(op.name, args, help_option_names=[]).params
        name, as_json = values.pop("as_"), values.pop("json_")
        arguments = {
            key: _value(op.parameters[key], value, stdin) for key, value in values.items() if value not in (None, ())
        }
    except UnicodeError as error:
        raise BadInput(f"The text is not UTF-8 (at byte {error.start}).", "Convert it first.") from None  # type: ignore[attr-defined]
    except click.ClickException as error:
        said = error.format_message()
        said += ". Put a text of several words in quotes." * ("extra argument" in said)
        if isinstance(error, click.NoSuchOption) and not error.possibilities:
            said += " Put -- before a text that starts with a dash."
        raise _misuse(op, said) from None
    if op.needs and op.needs not in arguments:  # `send --reply-to m1 TEXT`
        first = next(iter(op.parameters))
        if first not in arguments or "reply_to" not in arguments:
            raise _misuse(op, f"Give {first.upper()} and {op.needs.upper()}, or --reply-to and {op.needs.upper()}.")
        arguments[op.needs] = _value(op.parameters[op.needs], arguments.pop(first), stdin)
    if missing := [key.upper() for key, each in op.parameters.items() if each.required and key not in arguments]:
        raise _misuse(op, f"Missing {' and '.join(missing)}.")
    return Parsed(op, arguments, name or "", as_json)


def _misuse(op: Op[..., Any], fault: str) -> BadInput:
    return BadInput(fault, f"See: agent-bridge {op.name} --help")


def _value(parameter: Parameter, value: Any, stdin: bytes) -> Any:
    if parameter.schema["type"] == "object":
        return dict(pair.partition("=")[::2] for pair in value)
    if isinstance(value, tuple):
        return [item for each in value for item in each.split(",") if item]
    return stdin.decode("utf-8-sig") if value == "-" and parameter.long else value


_COLOURS = {
    rf"\b{refs.SHAPE}\b": "cyan",
    r"\b(?:idle|done|delivered|answered|woke it)\b": "green",
    r"\b(?:busy|working|waiting|queued|pending|offered|accepted)\b": "yellow",
    r"\b(?:URGENT|blocked|stalled|failed|rejected|timeout|paused)\b": "red",
    r"\b(?:offline|cancelled|withdrawn)\b": "bright_black",
}
_COLOURED = re.compile("^>.*|" + "|".join(f"({pattern})" for pattern in _COLOURS), re.M)


def colour(text: str) -> str:
    """Quoted lines are left as they are."""
    colours = list(_COLOURS.values())
    return _COLOURED.sub(
        lambda found: click.style(found[0], colours[found.lastindex - 1]) if found.lastindex else found[0], text
    )
