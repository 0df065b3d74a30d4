"""The one gate in front of every route.

A program shows the token as a bearer. A browser signs in with a link that works once, or with the token in a form. It
gets two secrets, and needs both: an HttpOnly cookie, which no script can read, and a key that the page keeps and sends
as a header. Cookies go to every port of a host, so the cookie alone opens only the empty page and its files. The key is
the check against forged requests too.

Answers to a signed-in browser carry a third secret, the seal, which a browser never sends. A tab believes no answer
without it, so whoever holds the port while the daemon is down can neither draw on the page nor make it reload.
"""

import base64
import hashlib
import hmac
import re
from pathlib import Path
from urllib.parse import parse_qs

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agent_bridge.model.errors import BridgeError, Forbidden, TooLarge
from agent_bridge.model.text import MAX_TEXT
from agent_bridge.wire import sign_ins

KEY_HEADER, SEAL_HEADER = "x-board-key", "x-board-seal"
MAX_BODY = 6 * MAX_TEXT + (1 << 20)  # the longest text, were JSON to escape every byte of it
# Any port, since a tunnel's near end may differ from ours. It is the name that defeats DNS rebinding.
_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.I | re.A)
HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
}


class Unauthorized(BridgeError):
    code = "unauthorized"
    http_status = 401


def refuse(error: BridgeError) -> Response:
    headers = {"www-authenticate": "Bearer"} if isinstance(error, Unauthorized) else None
    return JSONResponse({"error": {"code": error.code, "message": str(error)}}, error.http_status, headers)


def _sign_in_page(problem: str = "") -> Response:
    """Make the page that asks for the token. It carries its own style, since our files need a sign-in too."""
    page = Path(__file__).with_name("templates").joinpath("frame/signed_out.html").read_text("utf-8")
    page = page.replace("{{ problem }}", problem)
    style = page.partition("<style>")[2].partition("</style>")[0]
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{digest}'; form-action 'self'; frame-ancestors 'none'"
    return HTMLResponse(page, 401, {"content-security-policy": policy})


def _same(given: str, secret: str) -> bool:
    return bool(secret) and hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def _derived(secret: str, use: bytes) -> str:
    return hmac.new(secret.encode(), use, "sha256").hexdigest() if secret else ""


class Guard:
    def __init__(self, app: ASGIApp, home: Path) -> None:
        self.app, self.home = app, home
        self.token = (home / "token").read_text("ascii").strip()
        secret = sign_ins.secret(home)
        self.cookie, self.key, self.seal = (_derived(secret, use) for use in (b"cookie", b"key", b"seal"))
        # A tunnel to another machine's board shares our cookie jar, so each bridge names its cookie differently.
        self.cookie_name = f"agent-bridge-{_derived(self.token, b'name')[:8]}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size = 0

        async def counted() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            _check_size(size)
            return message

        async def stamped(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                keeping = "private, max-age=86400, immutable" if "etag" in headers else "no-store"  # files have one
                for name, value in (HEADERS | {"cache-control": keeping}).items():
                    headers.setdefault(name, value)
                if "seal" in scope:
                    headers[SEAL_HEADER] = self.seal
            await send(message)

        try:
            app = await self._admit(Request(scope, counted))
        except BridgeError as error:
            app = refuse(error)
        await app(scope, counted, stamped)

    async def _admit(self, request: Request) -> ASGIApp:
        headers, path = request.headers, request.scope["path"]
        if not _HOST.fullmatch(host := headers.get("host", "")):
            raise Forbidden("The bridge answers only as 127.0.0.1 or localhost.", "From elsewhere, use an SSH tunnel.")
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            raise Forbidden("Pages of another origin may not call the bridge.", "Call it from a program.")
        _check_size(int(headers.get("content-length", 0)))
        if path == "/" and request.method == "POST":
            given = parse_qs((await request.body()).decode(errors="replace")).get("token", [""])[0]
            return self._signed_in() if _same(given.strip(), self.token) else _sign_in_page("That is not the token.")
        if path == "/" and "link" in request.query_params:
            if sign_ins.use_link(self.home, request.query_params["link"]):
                return self._signed_in()
            if self._is_board(request):  # the browser that used it has opened it again
                return RedirectResponse("/", 303)
            return _sign_in_page("That link has been used, or the daemon has restarted since it was made.")
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        if self._is_board(request):
            request.scope["seal"] = self.seal
        elif not (scheme.lower() == "bearer" and _same(bearer.strip(), self.token)):
            if path == "/":
                return _sign_in_page()
            raise Unauthorized("The token is missing or wrong.", "Send `Authorization: Bearer $(agent-bridge token)`.")
        return self.app

    def _signed_in(self) -> Response:
        response = RedirectResponse(f"/#key={self.key}", 303)
        response.set_cookie(self.cookie_name, self.cookie, max_age=365 * 86_400, httponly=True)
        return response

    def _is_board(self, request: Request) -> bool:
        path = request.scope["path"]
        if path.startswith("/mcp") or not _same(request.cookies.get(self.cookie_name, ""), self.cookie):
            return False
        if request.method == "GET" and (path == "/" or path.startswith("/static/")):
            return True
        return _same(request.headers.get(KEY_HEADER, ""), self.key)


def _check_size(size: int) -> None:
    if size > MAX_BODY:
        raise TooLarge("The request is too large: a text holds up to 16 MiB.", "Put it in a file and send the path.")
