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
from agent_bridge.model.text import joined

Completer = Callable[[click.Context, click.Parameter, str], list[Any]]
# An argument that takes several words on the command line: with a call for each of them, or joined into one text.
REPEATED = {"cancel": "ref", "pause": "session", "resume": "ref", "ack": "document"}
JOINED = {"search": "query"}
TYPES: dict[str, click.ParamType[Any]] = {"integer": click.INT, "number": click.FLOAT}


def shared_options() -> list[click.Parameter]:
    return [
        click.Option(["--as", "as_"], metavar="NAME", help="Act as this script's own session, made on first use."),
        click.Option(["--json", "json_"], is_flag=True, help="Print the result as JSON."),
    ]


def _parameter(each: Parameter, default: object, completer: Completer | None, several: bool) -> click.Parameter:
    schema = each.schema
    kind = click.Choice(schema["enum"]) if "enum" in schema else TYPES.get(schema["type"], click.STRING)
    many = several or schema["type"] in ("array", "object")
    complete = None if "enum" in schema else completer
    if each.positional:
        # Whether one is missing is for `parse` to say, as an optional one may come before it.
        name = f"{each.name.upper()}..." if many else each.name.upper()
        metavar = name if each.required else f"[{name}]"
        return click.Argument(
            [each.name], False, type=kind, nargs=-1 if many else 1, metavar=metavar, shell_complete=complete
        )
    flag = [f"--{each.name.replace('_', '-')}"]
    help = joined(" ", schema.get("description"), schema["type"] == "object" and "(KEY=VALUE)")
    if each.is_seconds:
        return click.Option(flag, metavar="TIME", help=joined(". ", help, "Or write 90s, 15m or 2h"))
    if schema["type"] == "boolean":
        flag = [f"{flag[0]}/--no-{flag[0][2:]}"] if default else flag
        return click.Option(flag, is_flag=True, default=default, help=help)
    return click.Option(flag, type=kind, multiple=many, required=each.required, help=help, shell_complete=complete)


def command(op: Op[..., Any], completer: Completer | None = None) -> click.Command:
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
    if any(each.long for each in given):
        notes.append("A text given as - is read from standard input.")
    several = (REPEATED | JOINED).get(op.name)
    parameters = [
        _parameter(each, op.signature.parameters[each.name].default, completer, each.name == several) for each in given
    ]
    parameters += shared_options()
    return click.Command(op.name, params=parameters, help="\n\n".join([op.doc, *notes]))


@dataclass
class Parsed:
    op: Op[..., Any]
    arguments: dict[str, Any]
    name: str
    json: bool
    repeats: list[dict[str, Any]]  # the arguments of further calls, as for `cancel t9 t10`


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
        if key := JOINED.get(op.name):
            values[key] = " ".join(values[key]) or None
        further: list[str] = []
        if key := REPEATED.get(op.name):
            values[key], *further = values[key] or [None]
        arguments = {
            key: _value(op.parameters[key], value, stdin) for key, value in values.items() if value not in (None, ())
        }
    except UnicodeError as error:
        raise BadInput(f"The text is not UTF-8 (at byte {error.start}).", "Convert it first.") from None  # type: ignore[attr-defined]
    except click.ClickException as error:
        said = error.format_message()
        if "extra argument" in said:
            said += ". Put a text of several words in quotes."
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
    return Parsed(
        op, arguments, (name or "").strip(), as_json, [arguments | {REPEATED[op.name]: each} for each in further]
    )


def _misuse(op: Op[..., Any], fault: str) -> BadInput:
    return BadInput(fault, f"See: agent-bridge {op.name} --help")


def _value(parameter: Parameter, value: Any, stdin: bytes) -> Any:
    if parameter.schema["type"] == "object":
        return dict(pair.partition("=")[::2] for pair in value)
    if isinstance(value, tuple):
        return [item for each in value for item in each.split(",") if item]
    return stdin.decode("utf-8-sig") if value == "-" and parameter.long else value


COLOURS = {
    rf"\b{refs.SHAPE}\b": "cyan",
    r"\b(?:idle|done|delivered|answered|woke it)\b": "green",
    r"\b(?:busy|working|running|checking|waiting|queued|pending|offered|accepted)\b": "yellow",
    r"\b(?:URGENT|blocked|stalled|failed|rejected|timeout|paused|limited)\b": "red",
    r"\b(?:offline|cancelled|withdrawn)\b": "bright_black",
}
_COLOURED = re.compile("^>.*|" + "|".join(f"({pattern})" for pattern in COLOURS), re.M)


def colour(text: str) -> str:
    """Quoted lines are left as they are."""
    colours = list(COLOURS.values())
    return _COLOURED.sub(
        lambda found: click.style(found[0], colours[found.lastindex - 1]) if found.lastindex else found[0], text
    )
