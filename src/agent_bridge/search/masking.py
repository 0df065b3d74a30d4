"""Takes secrets and image data out of text, before it is stored or shown.

RE2 runs in linear time, so no transcript can make this slow. In a pattern with a group, only the group is hidden.
"""

import re

import re2

SECRET = b"[secret]"
IMAGE = b"[image data]"

_TOKENS = (
    r"(?:\b|\\[nt])((?:sk-(?:ant|proj|svcacct|admin|or)-|[sr]k_(?:live|test)_)[\w-]{12,})",
    r"\b(sk-[\w-]{32,})",
    r"(?:sk-|xai-|gsk_|pplx-|hf_|npm_|gh[pousr]_|whsec_|do[opr]_v1_|shp(?:at|ss)_|lin_api_|ntn_)[A-Za-z0-9]{20,}[\w-]*",
    r"(?:github_pat_|glpat-|pypi-Ag|xox[abeoprs]-|xapp-|AIza|GOCSPX-|ya29\.|dckr_pat_|AGE-SECRET-KEY-)[\w-]{10,}",
    r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"\bSG\.[\w-]{16,}\.[\w-]{16,}",
    r"eyJ[\w-]{8,}\.eyJ[\w-]{4,}\.[\w-]*",
    # A key that was cut short has no last line.
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?s:.*?-----END [A-Z ]*-----|(?:\s|\\n|[\w+/=:,-])*)",
    r"://[^\s/:@\"']*:([^\s/\"']+)@",
    r"hooks\.slack\.com/services/([\w/]{20,})",
    r"discord(?:app)?\.com/api/webhooks/([\w/-]{20,})",
    r"(?i:authorization)[\"'\\]*[:=] *[\"'\\]*(?i:bearer|basic|token) +([\w.~+/=-]{8,})",
    r"\bBearer +([\w.~+/=-]{20,})",
)
_NAMED = (
    r"(?i:pass(?:word|wd|phrase)|secret|token|(?:api|access|secret|private|account)[_-]?key)[\"'\\]*[ \t]*[:=][ \t]*"
    r"(?:\\?\"([^\"\\\n]{6,})\\?\"|'([^'\n]{6,})'|[\"'\\]*(?P<value>[^\s\"'\\,;&<>(){}\[\]`]{6,}))"
)
_IMAGES = r"(?:;base64,|iVBORw0KGgo|/9j/4|R0lGOD[dl]h|UklGR)(?P<image>[A-Za-z0-9+/=]{32,})"
_OPTIONS = re2.Options()
_OPTIONS.encoding = re2.Options.Encoding.LATIN1
_PATTERN = re2.compile("|".join((*_TOKENS, _NAMED, _IMAGES)).encode(), _OPTIONS)
# Says whether there is anything to hide, in one pass with no groups to fill in.
_ANY = re2.Set.SearchSet(_OPTIONS)
for _each in (*_TOKENS, _NAMED, _IMAGES):
    _ANY.Add(_each.encode())
_ANY.Compile()
_REFERENCE = re.compile(rb"\$[A-Za-z_]+|=.*|\*+|[A-Za-z_]+(?:\.[A-Za-z_]+)+|[Ss]tring|Optional|SecretStr|undefined")


def mask(text: str) -> str:
    data = text.encode(errors="replace")
    return _PATTERN.sub(_hidden, data).decode() if _ANY.Match(data) else text


def _hidden(match: "re2._Match") -> bytes:
    whole: bytes = match[0]
    if match[b"image"]:
        return b";base64," + IMAGE if whole.startswith(b";") else IMAGE
    if not match.lastindex:
        return SECRET
    start, end = (at - match.start() for at in match.span(match.lastindex))
    value = match[b"value"]
    if value and _is_code(whole[:start], value):
        return whole
    return whole[:start] + SECRET + whole[end:]


def _is_code(name: bytes, value: bytes) -> bool:
    """Whether an unquoted value is a variable, an attribute or a type, where a secret would be a literal."""
    if name.endswith((b'"', b"'")) or _ANY.Match(value):
        return False
    if _REFERENCE.fullmatch(value):
        return True
    # A bare word is a value where it is written close, as in a shell or a URL, or given as a password, as in YAML.
    is_setting = name.endswith(b"=") or (name.lower().startswith(b"pass") and b":" in name)
    return not is_setting and value.replace(b"_", b"").rstrip(b".:?!").isalpha()
