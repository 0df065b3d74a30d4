"""Every refusal. The class fixes the code, the HTTP status and the exit status; the hint names the next step."""


class BridgeError(Exception):
    code = "error"
    http_status = 500
    exit_status = 1

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(f"{message} {hint}".strip())


class BadInput(BridgeError):
    code = "bad_input"
    http_status = 400
    exit_status = 2


class TooLarge(BadInput):
    code = "too_large"
    http_status = 413


class SelfSend(BadInput):
    code = "self_send"


class BadRegex(BadInput):
    code = "bad_regex"


class NotFound(BridgeError):
    code = "not_found"
    http_status = 404


class UnknownSession(NotFound):
    code = "unknown_session"


class NoTranscript(NotFound):
    code = "no_transcript"


class Refused(BridgeError):
    """The request is well formed, but the state of things rules it out."""

    code = "refused"
    http_status = 409


class AmbiguousSession(Refused):
    code = "ambiguous_session"


class HopLimit(Refused):
    code = "hop_limit"


class Forbidden(BridgeError):
    code = "forbidden"
    http_status = 403


class Unavailable(BridgeError):
    """The daemon or its store cannot serve. The request changed nothing."""

    code = "unavailable"
    http_status = 503


def by_code(code: str, base: type[BridgeError] = BridgeError) -> type[BridgeError]:
    """The class that a code from the wire stands for."""
    for kind in base.__subclasses__():
        if (found := kind if kind.code == code else by_code(code, kind)).code == code:
            return found
    return BridgeError
