"""Finds secrets that are known only by the name that they are given, as in `DB_PASS=...` or `**API key:** ...`.

The same words name variables, types and arguments in code, and turn up in prose. So three things are weighed: how
surely the name means a secret, how the value is joined to it, and whether the value looks like a word or like code.
"""

import re
import string
from collections.abc import Iterable, Iterator
from enum import IntEnum
from functools import lru_cache

_KEYWORD = r"(?i:pass(?:word|wd|phrase|code)?|pwd?|secret|token|key|credentials?|auth|sig(?:nature)?)"
_REST_OF_NAME = r"(?:[_-]?\d+|[_-][A-Za-z]+|[A-Z][a-z]+)*"
_CLOSING = r"[\"'`*\\\]]*"
_BREAK = r"(?:\r?\n|\\n)[+ \t-]*"
_JOINS = (
    # A name and a value in two fields, as in Kubernetes, JSON lists and XML attributes.
    rf",?[ \t]*(?:{_BREAK})?[\"'\\]*(?i:value)[\"'\\]* *[:=][ \t]*",
    # Typed code, such as `password: str = `.
    r" *: *&?[A-Za-z][\w.\[\]<>|?]*(?: \| \w+)? = *",
    r" (?:string|String) = *",
    rf": *[|>]-?{_BREAK}",
    r"[ \t]*(?::=|=>|\?=|[:=>]|\| )(?:\*\*|__)?[ \t]*",
)
_QUOTE = r"\\?[\"'`]"
_LOOSE_JOINS = (r"[(,] ?", r"(?: is| was| to)?:? +")
_DIGIT_IN_WORD = r"[^\s\"'`(]*(?:\d[A-Za-z]|[A-Za-z!@#]\d)"
# A pattern for RE2 that passes over most mentions, so that `values` has few places to look at.
CANDIDATE = (
    rf"{_KEYWORD}{_REST_OF_NAME}{_CLOSING}(?:(?:{'|'.join(_JOINS)})[^\s=]"
    rf"|(?:{'|'.join(_LOOSE_JOINS)})(?:{_QUOTE}|{_DIGIT_IN_WORD}))|--pass(?:word)? \w"
)

# A value is judged by this many bytes, so that a long line of names is not read once for each of them.
JUDGED_BYTES = 300
_NAMING = re.compile(
    (
        rf"(?:--)?(?P<name>{_KEYWORD}{_REST_OF_NAME})(?P<closing>{_CLOSING})"
        rf"(?:(?P<join>{'|'.join(_JOINS)})|(?P<loose>{'|'.join(_LOOSE_JOINS)}))(?:\*\*(?=\w))?"
    ).encode()
)
_NAME_BYTES = f"{string.ascii_letters}{string.digits}_-".encode()
_QUALIFIER = re.compile(rb"(?i:api|access|secret|private|license) $")
_QUOTED = re.compile(
    rb"""[bru]?(?:\\"(?P<escaped>(?:[^"\\\n]|\\[^"n])*+)|"(?P<double>(?:[^"\\\n]|\\.)*+)"""
    rb"""|'(?P<single>[^'\n]*+)|`(?P<ticked>[^`\n]*+))"""
)
_BARE = rb"(?:[^\s\"'`\\<*%s]++|\\(?![nrt\"])|<(?!/)|\*(?!\*))*+"
# In a URL's query `&` ends a value, and in a connection string `;` does.
_BARE_AFTER = {b"?": re.compile(_BARE % b"&#"), b"&": re.compile(_BARE % b"&#"), b";": re.compile(_BARE % b";")}
_BARE_ELSEWHERE = re.compile(_BARE % b"")
_ENDS_SETTING = re.compile(rb"[`*]*[ \t]*(?:$|[\r\n#|]|\\n|</| -)")

_WORDS = re.compile(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PASSWORDS = {b"password", b"passwd", b"passphrase", b"passcode"}
_SHORT_PASSWORDS = {b"pass", b"pwd", b"pw"}
_KINDS_OF_KEY = {
    *(b"api", b"access", b"secret", b"private", b"account", b"encryption", b"signing", b"master", b"license"),
    *(b"auth", b"app", b"client", b"service", b"subscription", b"admin", b"shared"),
}
_OPEN_KEYS = {b"public", b"pub", b"primary", b"foreign", b"sort", b"cache", b"partition", b"idempotency", b"storage"}
_OPEN_TOKENS = {b"page", b"next", b"continuation", b"cancellation", b"eos", b"bos", b"pad", b"unk", b"sep", b"mask"}
# After a keyword, these say that the value is about the secret and is not the secret.
_ABOUT = {
    *(b"id", b"ids", b"name", b"names", b"file", b"path", b"dir", b"url", b"uri", b"endpoint", b"type", b"kind"),
    *(b"length", b"len", b"size", b"count", b"limit", b"field", b"label", b"env", b"var", b"variable", b"header"),
    *(b"prefix", b"pattern", b"regex", b"re", b"format", b"ref", b"arn", b"expiry", b"expires", b"at", b"algorithm"),
    b"sha",
}
_SECRET_ENDING = re.compile(rb"(?i)(?:password|passwd|secret|(?:api|access|secret|private)key|(?:auth|access)token)$")
_PLACEHOLDER = re.compile(
    rb"\[secret\].*|\$[A-Z_][A-Z0-9_]*(?![a-z]).*|\$[a-z_]+|\$\d|\$[({].*|.*(?:\{[\w.\[\]]*\}|\{\{|\$\{).*|\{.*"
    rb"|<[^<>]*>?|%[\w()]+%?|\W*|.*(?:\.\.\.|\xe2\x80\xa6|\*\*\*|(?i:xxxx)).*|[A-Z]+(?:_[A-Z]+)+|PASSWORD|TOKEN|SECRET"
    rb"|(?i:(?:your|my)[_ -](?:\w+[_ -])*(?:key|token|password|secret|here)|\[?redacted\]?|pass|password|token|secret)",
    re.DOTALL,
)
_NO_VALUE = re.compile(
    rb"(?i:none|null|nil|undefined|true|false|string\??|str|bytes|boolean|bool|number|text|optional|required|unknown"
    rb"|secret(?:str|bytes)|hidden|empty|missing|incorrect|invalid|await|lambda|varchar.*"
    # A colour, and a regular expression.
    rb"|#[0-9a-f]{6}|.*(?:\[\^|\w-\w\]|\\[wds]).*)"
)
_PATH = re.compile(rb"(?:~|\.{1,2})?/[\w.-]*[a-z]{3}[\w.-]*(?:/[\w.-]*)*|https?://[^@]*")
_EXPRESSION = re.compile(
    rb"[&*!@]*[A-Za-z_][\w]*(?:(?:\??\.|::|->)[A-Za-z_]\w*)+[!?]?|[\w.:&*!?>-]*[(\[<].*|[-+]?\d\W.*"
)
_IDENTIFIER = re.compile(rb"[&*!]*[A-Za-z_]+")
_RUNS = re.compile(rb"[A-Za-z0-9]{8,}")
_PIECES = re.compile(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_SYMBOL = re.compile(rb"[^\w.()|]|\d$")
_DIGIT = re.compile(rb"\d")


class Sureness(IntEnum):
    """How surely a name means a secret."""

    NOT = 0
    MAYBE = 1  # `key`, `auth`: only a value that looks random is one
    SECRET = 2  # `token`, `api_key`
    PASSWORD = 3  # people choose these, so even a plain word may be one


def values(data: bytes, candidates: Iterable[int]) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each secret value. `candidates` are the offsets at which `CANDIDATE` matches."""
    done = 0
    for at in candidates:
        naming = _NAMING.match(data, at, at + JUDGED_BYTES) if at >= done else None
        if naming and _is_secret(data, naming):
            start, end, _ = _value(data, naming, naming.end() + JUDGED_BYTES)
            if not is_placeholder(data[start:end]):  # the slowest test, so it comes last
                start, done, _ = _value(data, naming, len(data))
                yield start, done


def is_placeholder(value: bytes) -> bool:
    """Say whether the value is a variable, a template's field or an example's stand-in."""
    return _PLACEHOLDER.fullmatch(value[:JUDGED_BYTES]) is not None


def looks_random(value: bytes) -> bool:
    """Say whether the value has a run of letters and digits that falls into pieces too short to be words."""
    for run in _RUNS.findall(value):
        pieces = len(_PIECES.findall(run))
        if pieces >= 4 and len(run) / pieces < (4 if _DIGIT.search(run) else 2.8):
            return True
    return False


def _name(data: bytes, naming: re.Match[bytes]) -> tuple[bytes, bytes]:
    """Return the whole name, of which the match has only the keyword and what follows, and the text before it."""
    start = naming.start("name")
    before = data[max(0, start - 60) : start]
    lead = before.rstrip(_NAME_BYTES)
    if lead == before and (qualifier := _QUALIFIER.search(before, max(0, len(before) - len(b"license ")))):
        lead = before[: qualifier.start()]
    # In JSON, the `n` of an escaped line break is no part of the name.
    if lead.endswith(b"\\"):
        lead = before[: len(lead) + 1]
    return before[len(lead) :] + naming["name"], lead


@lru_cache(maxsize=4096)
def _sureness(name: bytes) -> Sureness:
    words = [word.lower() for word in _WORDS.findall(name)]
    is_variable = name.isupper() and len(words) > 1
    if words[-1] in _ABOUT:
        return Sureness.NOT
    found = Sureness.NOT
    for before, word in zip([b"", *words], words, strict=False):
        if word in _PASSWORDS or word.endswith(b"password") or (word in _SHORT_PASSWORDS and is_variable):
            own = Sureness.PASSWORD
        elif (word == b"key" and before in _OPEN_KEYS) or (word == b"token" and before in _OPEN_TOKENS):
            own = Sureness.NOT
        elif word == b"token" or _SECRET_ENDING.search(word) or (word == b"key" and before in _KINDS_OF_KEY):
            own = Sureness.SECRET
        elif word in _SHORT_PASSWORDS:
            own = Sureness.SECRET if name != b"PWD" and (before or word != b"pass") else Sureness.MAYBE
        elif word in (b"key", b"auth", b"credential", b"credentials") or name.lower() in (b"sig", b"x-amz-signature"):
            own = Sureness.MAYBE
        else:
            own = Sureness.NOT
        # `PASSWORD_PROD` is a password, but `password_hint` and `token_stream` are not, and only the value can tell.
        found = max(found, own if word == words[-1] else min(own, Sureness.MAYBE))
    return found


def _value(data: bytes, naming: re.Match[bytes], limit: int) -> tuple[int, int, bool]:
    """Return the start and end of the value, and whether it is in quotes."""
    if quoted := _QUOTED.match(data, naming.end(), limit):
        return *quoted.span(quoted.lastgroup or 0), True
    pattern = _BARE_AFTER.get(_name(data, naming)[1][-1:], _BARE_ELSEWHERE)
    bare = pattern.match(data, naming.end(), limit)
    value = bare[0].rstrip(b",;.:") if bare else b""
    # A bracket that the value did not open belongs to the text around it.
    for opening, closing in (b"()", b"[]", b"{}"):
        if opening not in value:
            value = value.rstrip(bytes([closing]))
    return naming.end(), naming.end() + len(value), False


def _is_secret(data: bytes, naming: re.Match[bytes]) -> bool:
    name, lead = _name(data, naming)
    sureness = _sureness(name)
    if not sureness:
        return False
    start, end, is_quoted = _value(data, naming, naming.end() + JUDGED_BYTES)
    value = data[start:end]
    if len(value) < (4 if sureness == Sureness.PASSWORD else 6):
        return False
    if naming["loose"] and naming["loose"].startswith((b",", b"(")) and not is_quoted:
        return False
    # `private_key: Ed25519PrivateKey` gives a type, and `token = oauth2_token` a variable.
    if not is_quoted and naming["join"] != b"=" and _is_named_alike(name, value):
        return False
    has_space = b" " in value
    if looks_random(value):
        if sureness == Sureness.MAYBE:
            return not (has_space or naming["loose"] or _PATH.fullmatch(value)) and len(value) >= 12
        return not has_space or (sureness == Sureness.PASSWORD and not naming["loose"])
    if _NO_VALUE.fullmatch(value) or _PATH.fullmatch(value):
        return False
    if sureness == Sureness.MAYBE:
        return name.isupper() and b"_" in name and _is_chosen(value) and not _EXPRESSION.fullmatch(value)
    if naming["loose"] and not name.startswith(b"--"):
        return sureness == Sureness.PASSWORD and _is_loose_password(naming, value, is_quoted)
    if is_quoted:
        return _is_literal(name, naming, value, sureness)
    return _is_bare_secret(name, lead, naming, value, sureness, _ENDS_SETTING.match(data, end, end + 40) is not None)


def _is_named_alike(name: bytes, value: bytes) -> bool:
    """Say whether the value is an identifier that has the name's last word after another."""
    last = _WORDS.findall(name)[-1].lower()
    return last in [word.lower() for word in _WORDS.findall(value)[1:]] and not _SYMBOL.search(value)


def _is_chosen(value: bytes) -> bool:
    """Say whether the value looks like a password that a person made up: one word that has letters and digits."""
    return bool(_DIGIT.search(value)) and value.lower() != value.upper() and b" " not in value


def _is_loose_password(naming: re.Match[bytes], value: bytes, is_quoted: bool) -> bool:
    """Judge a value that no sign ties to its name, as in `the password is ...` or `setPassword(...)`."""
    if _is_chosen(value) and not _EXPRESSION.fullmatch(value):
        return is_quoted or naming["loose"].isspace() or b" is" in naming["loose"]
    is_sql = naming["name"] == b"PASSWORD" and naming["loose"] == b" "
    return is_quoted and b" " not in value and not naming["closing"] and (is_sql or b" is" in naming["loose"])


def _is_literal(name: bytes, naming: re.Match[bytes], value: bytes, sureness: Sureness) -> bool:
    """Judge a value in quotes. It is no secret if it is a label, a field's name, or the code between two strings."""
    if naming["closing"] == b"" and naming.string[naming.end() + 1 : naming.end() + 2] in b" ,)+.;":
        return False
    repeats_name = _WORDS.findall(name)[-1].lower() in value.lower() and not _DIGIT.search(value)
    if b" " in value:
        return sureness == Sureness.PASSWORD and not repeats_name
    return not (repeats_name and set(_WORDS.findall(value.lower())) <= {word.lower() for word in _WORDS.findall(name)})


def _is_bare_secret(
    name: bytes, lead: bytes, naming: re.Match[bytes], value: bytes, sureness: Sureness, ends_setting: bool
) -> bool:
    """Judge a value without quotes, which in code is a variable, a type or an expression."""
    is_tight = naming["join"] == b"="
    is_argument = lead.endswith((b"(", b", ")) or naming.string.startswith((b",", b")"), naming.end() + len(value))
    if is_tight and not is_argument and (name.isupper() or name.startswith(b"--") or lead[-1:] in _BARE_AFTER):
        return True
    if _EXPRESSION.fullmatch(value):
        return False
    if not _IDENTIFIER.fullmatch(value):
        return _is_chosen(value) or b"@" in value or sureness == Sureness.PASSWORD
    if is_argument or _WORDS.findall(name)[-1].lower() in value.lower():
        return False
    # A plain word is a value where it is written close, as in a shell, or ends a password's line, as in YAML.
    is_assignment = b"=" in (naming["join"] or b"")
    return is_tight or (sureness == Sureness.PASSWORD and ends_setting and not is_assignment)
