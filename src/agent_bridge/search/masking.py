"""Takes secrets and image data out of text, before it is stored or shown.

A secret is known by its shape, by its place (in a URL, a header or a command), or by the name that it is given.
RE2 looks for all three in one pass, and most text needs nothing more. The time is linear in the length of any text.
But a text that is all names of secrets takes seconds a megabyte, so the daemon masks long texts `ahead`, in a thread.
"""

import asyncio
import re
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import TypeVar

import re2

from agent_bridge.search import named_secrets

T = TypeVar("T")

SECRET = b"[secret]"
IMAGE = b"[image data]"

# In a pattern with a group, only the group is hidden.
_SHAPES = (
    r"(?:\b|\\[nt])((?:sk-(?:ant|proj|svcacct|admin|or)-|[sr]k_(?:live|test)_)[\w-]{12,})",
    r"\b(sk-[\w-]{32,})",
    r"(?:sk-|xai-|gsk_|pplx-|hf_|npm_|gh[pousr]_|whsec_|do[opr]_v1_|shp(?:at|ss)_|lin_api_|ntn_|sbp_|\br8_|tvly-)"
    r"[A-Za-z0-9]{20,}[\w-]*",
    r"(?:github_pat_|gl(?:pat|rt|dt)-|pypi-Ag|xox[abeoprs]-|xapp-|AIza|GOCSPX-|ya29\.|dckr_pat_|AGE-SECRET-KEY-"
    r"|nvapi-|sntry[su]_|glsa_|tskey-|sb_secret_|lsv2_(?:pt|sk)_|PMAK-|ATATT3|\bhvs\.CA)[\w-]{10,}",
    r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"\bSG\.[\w-]{16,}\.[\w-]{16,}",
    r"eyJ[\w-]{8,}\.eyJ[\w-]{4,}\.[\w-]*",
    # A key that was cut short has no last line.
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:(?:[^-]|-[^-])*-+END [A-Z ]*-----|(?:\s|\\n|[\w+/=:,-])*)",
    r"hooks\.slack\.com/services/([\w/]{20,})",
    r"discord(?:app)?\.com/api/webhooks/([\w/-]{20,})",
)
_ARGUMENT = r"(?:\\?\"([^\"\\\n]+)\\?\"|'([^'\n]+)'|([^\s\"'\\`-][^\s\"'\\`]*))"
# What stands in these places is a secret, unless it is a variable or an example's placeholder.
_PLACES = (
    r"://[^\s/:@\"'<\[]*:([^\s/\"']+)@",
    # A password may hold a slash. It is told from a port and a path by not being a number.
    r"://[\w.-]*:(\d*[A-Za-z][^\s/@\"'{}<>]*/[^\s@\"']*)@[\w-]",
    r"(?i:authorization)[\"'\\\]]* *[:=,] *[\"'\\]*(?i:bearer|basic|token) +([\w.~+/=-]{8,})",
    r"\bBearer +([\w.~+/=-]{20,})",
    r"(?i:cookie)[\"'\\]*: *[\"'\\]*[\w.-]+=([^\s\"'\\`;]{8,}(?:; *[\w.-]+=[^\s\"'\\`;]*)*)",
    r"curl\b(?:[^\n|;]|\\\n)*?\s(?:-u|--user|--proxy-user)[ =]?[\"'\\]*[^\s:\"']+:([^\s\"'\\`]+)",
    r"(?:mysql\w*|mariadb)(?: [^\n|;]*?)? -p" + _ARGUMENT,
    r"(?:sshpass|(?:docker|podman|az) login(?: [^\n|;]*?)?) -p ?" + _ARGUMENT,
    r"redis-cli(?: [^\n|;]*?)? -a " + _ARGUMENT,
    r"(?:IDENTIFIED (?:WITH \w+ )?BY|' identified by) '([^'\n]+)'",
)
_IMAGES = (r";base64,([A-Za-z0-9+/=]{32,})", r"(?:iVBORw0KGgo|/9j/4|R0lGOD[dl]h|UklGR)[A-Za-z0-9+/=]{32,}")

_OPTIONS = re2.Options()
_OPTIONS.encoding = re2.Options.Encoding.LATIN1
_RULES = (*_SHAPES, *_PLACES, *_IMAGES, named_secrets.CANDIDATE)
# Says which rules match anywhere, in one pass with no groups to fill in.
_ANY = re2.Set.SearchSet(_OPTIONS)
for _rule in _RULES:
    _ANY.Add(_rule.encode())
_ANY.Compile()
_PATTERNS = [re2.compile(rule.encode(), _OPTIONS) for rule in _RULES]
_MEANS_NOTHING_TO_A_SHELL = re.compile(rb"[\w+=@%:,.!#^-][\w+=@%:,.!#^/-]*")
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_RUN = re.compile(rb"[A-Za-z0-9]{8,}")

Span = tuple[int, int, bytes]  # a start, an end, and what takes its place
Masking = tuple[Callable[[str], str], str]  # `mask` or `mask_command`, and a text

QUICK_CHARACTERS = 2_000  # no text of this length takes more than a few milliseconds
MATCHES_AT_ONCE, PAUSE_SECONDS = 50, 0.0002
_ready: ContextVar[dict[Masking, str] | None] = ContextVar("masked ahead", default=None)


@asynccontextmanager
async def ahead(*maskings: Masking) -> AsyncIterator[None]:
    """Do in a thread the maskings that the block will ask for, so that there they do not hold up the event loop."""
    slow = {(masker, text) for masker, text in maskings if len(text) > QUICK_CHARACTERS}
    ready = {(masker, text): await asyncio.to_thread(masker, text) for masker, text in slow}
    token = _ready.set(ready)
    try:
        yield
    finally:
        _ready.reset(token)
        ready.clear()  # timers that the block has set keep its context


def _done_ahead(masking: Masking) -> str | None:
    ready = _ready.get()
    return ready.get(masking) if ready else None


def mask(text: str) -> str:
    """Return the text with a marker in the place of each secret and of image data."""
    if masked := _done_ahead((mask, text)):
        return masked
    # A terminal's colours can stand between a name and its value, so a text with a secret loses them.
    data = (_COLOUR.sub("", text) if "\x1b" in text else text).encode(errors="replace")
    spans = sorted(_spans(data))
    return _replaced(data, spans) if spans else text


def mask_command(text: str) -> str:
    """Mask a command that someone has to approve, without hiding anything that a shell would act on.

    Otherwise a job could pass code off as a password. Of a secret that holds spaces or shell syntax, only the
    random-looking runs of letters and digits are hidden.
    """
    if masked := _done_ahead((mask_command, text)):
        return masked
    data = text.encode(errors="replace")
    spans = []
    for start, end, marker in _spans(data):
        if _MEANS_NOTHING_TO_A_SHELL.fullmatch(data, start, end):
            spans.append((start, end, marker))
        else:
            runs = _RUN.finditer(data, start, end)
            spans += [(*run.span(), marker) for run in runs if named_secrets.looks_random(run[0])]
    return _replaced(data, sorted(spans)) if spans else text


def _spans(data: bytes) -> Iterator[Span]:
    for number in _ANY.Match(data) or ():
        rule, matches = _RULES[number], _politely(_PATTERNS[number].finditer(data))
        if rule == named_secrets.CANDIDATE:
            for start, end in named_secrets.values(data, (match.start() for match in matches)):
                yield start, end, SECRET
            continue
        for match in matches:
            start, end = match.span(match.lastindex or 0)
            if not (rule in _PLACES and named_secrets.is_placeholder(data[start:end])):
                yield start, end, IMAGE if rule in _IMAGES else SECRET


def _politely(matches: Iterator[T]) -> Iterator[T]:
    """Pause now and then in a thread, which would otherwise win the interpreter's lock back before the loop can."""
    for count, match in enumerate(matches, 1):
        if count % MATCHES_AT_ONCE == 0 and threading.current_thread() is not threading.main_thread():
            time.sleep(PAUSE_SECONDS)
        yield match


def _replaced(data: bytes, spans: list[Span]) -> str:
    """Put in the markers. Spans that overlap share one."""
    pieces, done = [], 0
    for start, end, marker in spans:
        if start >= done:
            pieces += [data[done:start], marker]
        done = max(done, end)
    return b"".join([*pieces, data[done:]]).decode(errors="replace")
