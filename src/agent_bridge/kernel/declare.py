"""`@op`, and what is derived from a declaration: validation and the input schema."""

import inspect
from collections.abc import Awaitable, Callable, Iterator
from functools import cached_property
from typing import Annotated, Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar, cast, get_type_hints, overload

import msgspec
from msgspec import Meta, Struct

from agent_bridge.kernel.context import Context
from agent_bridge.model import times
from agent_bridge.model.errors import BadInput, TooLarge
from agent_bridge.model.text import MAX_TEXT, in_pieces


class Result(Struct):
    """Its fields are the JSON form, and `render` gives the text form."""

    def render(self) -> str:
        raise NotImplementedError

    def render_in_pieces(self) -> Iterator[str]:
        """A result that can be very long yields its text a little at a time, so that other calls get their turn."""
        yield self.render()


class Done(Result):
    note: str

    def render(self) -> str:
        return self.note


P = ParamSpec("P")
R = TypeVar("R", bound=Result)


def arg(description: str = "", hidden: bool = False, **limits: Any) -> Meta:
    """Describe an argument. Models are not shown a `hidden` one, which costs them nothing; all others can use it."""
    return Meta(description=description or None, extra={"hidden": hidden}, **limits)


Text = Annotated[str, Meta(extra={"text": True})]  # up to MAX_TEXT bytes; other strings hold MAX_WORD characters
Seconds = Annotated[float, Meta(ge=0, le=10 * 365 * 86_400, extra_json_schema={"seconds": True})]
MAX_WORD = 2_000
MAX_LIST = 200
# The arguments that name a session, a group, a line, a client or a machine.
NAMES = {
    "name",
    "to",
    "session",
    "of",
    "sender",
    "line",
    "source",
    "assignee",
    "add",
    "remove",
    "members",
    "client",
    "machine",
    "fork",
}


class Parameter(Struct):
    name: str
    positional: bool
    required: bool
    hidden: bool
    long: bool
    schema: dict[str, Any]
    is_seconds: bool = False  # so it can also be given as 2h


class Op(Generic[P, R]):
    def __init__(self, function: Callable[..., Any], tool: bool, reads: bool, human: bool, needs: str) -> None:
        self.function = function
        self.name: str = function.__name__
        self.tool = tool
        self.reads = reads
        self.human = human
        self.needs = needs
        self.doc = inspect.getdoc(function) or ""
        self.summary = " ".join(self.doc.split("\n\n")[0].split())  # all that a model is shown
        self.is_async = inspect.iscoroutinefunction(function)
        self.signature = inspect.signature(function)
        self.poll: Callable[[Context, R, dict[str, Any]], R | None] | None = None

    def waits(self, poll: Callable[[Context, R, dict[str, Any]], R | None]) -> None:
        """Declare how a call that has asked for `ctx.wait` ends.

        `poll` gets the result so far and the arguments, at once and whenever the caller is nudged, and returns None
        to go on waiting. When the time is up, the result so far stands.
        """
        self.poll = poll

    @cached_property
    def _hints(self) -> dict[str, Any]:
        return get_type_hints(self.function, include_extras=True)

    @cached_property
    def result_type(self) -> type[R]:
        kind: type[R] = self._hints["return"]
        return kind

    @cached_property
    def _arguments(self) -> type[Struct]:
        fields: list[Any] = [
            (name, self._hints[name], *([] if each.default is each.empty or name == self.needs else [each.default]))
            for name, each in list(self.signature.parameters.items())[1:]
        ]
        return msgspec.defstruct(self.name, fields, kw_only=True, forbid_unknown_fields=True)

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        schema = msgspec.json.schema_components([self._arguments])[1][self.name]
        found = {}
        for name, each in schema["properties"].items():
            # An optional argument is simply left out, so null and the default need no bytes.
            plain = each.get("anyOf", [{}])[0] | {k: v for k, v in each.items() if k not in ("anyOf", "default")}
            is_seconds = plain.pop("seconds", False)
            if plain.get("type") == "number":  # seconds, whose bounds go without saying
                plain = {key: value for key, value in plain.items() if key not in ("minimum", "maximum")}
            extras = [meta.extra or {} for meta in getattr(self._hints[name], "__metadata__", ())]
            positional = self.signature.parameters[name].kind != inspect.Parameter.KEYWORD_ONLY
            hidden, long = (any(extra.get(key) for extra in extras) for key in ("hidden", "text"))
            typed = {"type": "string"} | plain if "enum" in plain else plain
            found[name] = Parameter(name, positional, name in schema["required"], hidden, long, typed, is_seconds)
        return found

    def input_schema(self, hidden: bool = False) -> dict[str, Any]:
        shown = [each for each in self.parameters.values() if hidden or not each.hidden]
        required = [each.name for each in shown if each.required]
        schema = {"type": "object", "properties": {each.name: each.schema for each in shown}}
        return schema | ({"required": required} if required else {})

    @cached_property
    def _loosely_typed(self) -> set[str]:
        return {name for name, each in self.parameters.items() if each.is_seconds or name in NAMES}

    def _as_meant(self, name: str, value: Any) -> Any:
        """Take a length of time with its unit, and a name with spaces around it."""
        if name in NAMES and isinstance(value, list):
            return [self._as_meant(name, each) for each in value]
        if not isinstance(value, str) or len(value) > MAX_WORD:
            return value
        if self.parameters[name].is_seconds and (length := times.seconds(value)) is not None:
            return length
        return value.strip() if name in NAMES else value

    def check(self, given: dict[str, Any]) -> dict[str, Any]:
        """The keyword arguments for `function`. Models send null for "none" and "5" for 5, so both are taken."""
        given = {name: value for name, value in given.items() if value is not None}
        for name in given.keys() & self._loosely_typed:
            given[name] = self._as_meant(name, given[name])
        try:
            arguments = msgspec.structs.asdict(msgspec.convert(given, self._arguments, strict=False))
        except (msgspec.ValidationError, UnicodeError) as error:
            reason = str(error)[:300].replace("`$.", "`")
            names = ", ".join(name for name, each in self.parameters.items() if not each.hidden)
            wrong = self.parameters.get(reason.rpartition(" at `")[2][:-1])
            choices = wrong and ", ".join(wrong.schema.get("enum", []))
            hint = f"Use one of: {choices}." if choices else f"It takes: {names or 'none'}."
            if wrong and wrong.is_seconds:
                hint = "Give seconds, or a length such as 90s, 15m or 2h."
            raise BadInput(f"Bad arguments for {self.name}: {reason}.", hint) from None
        for name in given:
            _check_size(name, arguments[name], self.parameters[name].long)
        return arguments


def _check_size(name: str, value: object, long: bool) -> None:
    if isinstance(value, list | dict):
        if len(value) > MAX_LIST:
            raise TooLarge(f"`{name}` has more than {MAX_LIST} items.", "Split it over several calls.")
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            _check_size(name, item, False)
    elif isinstance(value, str) and len(value) > MAX_WORD:
        if not long:
            raise TooLarge(f"`{name}` is longer than {MAX_WORD} characters.", "Shorten it.")
        if len(value) > MAX_TEXT or (
            not value.isascii() and sum(len(each.encode()) for each in in_pieces(value)) > MAX_TEXT
        ):
            raise TooLarge(f"`{name}` is larger than 16 MiB.", "Put it in a file and send the path.")


class Declarer(Protocol):
    @overload
    def __call__(self, function: Callable[Concatenate[Context, P], Awaitable[R]], /) -> Op[P, R]: ...
    @overload
    def __call__(self, function: Callable[Concatenate[Context, P], R], /) -> Op[P, R]: ...


def op(tool: bool = False, reads: bool = False, human: bool = False, needs: str = "") -> Declarer:
    """Declare an operation, which `catalog.py` must list.

    Arguments before `*` are positional on the command line.

    A plain function runs in one transaction and acts once, however often its request is replayed. A coroutine runs
    outside any, may read through `ctx.tx`, and must be safe to run twice.

    `tool` offers it to models; `reads` says that it changes nothing but what the caller has read or is woken by;
    `human` keeps it from agents and scripts;
    `needs` names an argument that is required though it follows an optional one.
    """

    def declare(function: Callable[..., Any], /) -> Op[..., Any]:
        return Op[..., Any](function, tool, reads, human, needs)

    return cast(Declarer, declare)
