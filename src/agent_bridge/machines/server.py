"""Our use of a NATS server: the subjects, the stream, and a configuration that holds each machine to its own."""

import asyncio
import secrets
import ssl
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from json import dumps
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from agent_bridge.machines.settings import Settings
from agent_bridge.model.errors import Refused, Unavailable

if TYPE_CHECKING:
    from nats.aio.client import Client
    from nats.js import JetStreamContext

STREAM = "BRIDGE"
KEPT_FOR = 7 * 86_400  # the sender's outbox is the record; the stream only spares it from being online

# Some servers want to be told a stream's size, and hold it to their account's limit. A full stream drops its oldest.
STREAM_SIZES = (None, 1 << 30, 1 << 28, 1 << 26, 1 << 24, 1 << 22)
SIZE_ERRORS = {10113, 10122, 10047, 10002}  # required; over the limit for one stream, the server or the account


@contextmanager
def keeping_cancellation() -> Iterator[None]:
    """Put this around calls of the NATS library, so that a task that is cancelled inside one still ends.

    The library catches `CancelledError` in several places, and so does Python 3.11's `wait_for`, which it uses.
    """
    try:
        yield
    finally:
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError


def inbox(machine: str) -> str:
    return f"_INBOX_{machine}"


async def connect(settings: Settings, closed: Callable[[], Awaitable[None]]) -> "Client":
    """Raises `Unavailable`, with no secret in its text."""
    try:
        import nats
    except ModuleNotFoundError:
        raise Unavailable("Linking needs the extra `nats`.", "In the checkout, run: pip install '.[nats]'") from None

    async def note(error: Exception) -> None:
        errors.append(error)

    url, errors = urlsplit(settings.url), list[Exception]()
    user, password = unquote(url.username or ""), unquote(url.password or "") or settings.password
    try:
        tls = ssl.create_default_context(cafile=settings.ca or None) if settings.encrypted else None
        if tls and settings.cert:
            tls.load_cert_chain(settings.cert, settings.key or None)
        client = await nats.connect(
            settings.server,
            name=f"agent-bridge {settings.machine}",
            user=user if user and password else None,
            password=password if user and password else None,
            token=None if user and password else user or password or None,
            user_credentials=settings.creds or None,
            tls=tls,
            inbox_prefix=inbox(settings.machine),
            # Each connection starts from what is on disk, so the node reconnects by itself.
            allow_reconnect=False,
            max_reconnect_attempts=1,
            reconnect_time_wait=0,
            connect_timeout=4,
            ping_interval=max(1, int(settings.heartbeat)),
            error_cb=note,
            closed_cb=closed,
        )
    except (OSError, ValueError, nats.errors.Error) as error:
        reason = (errors or [error])[-1]
        raise Unavailable(f"Cannot connect to {settings.server}: {str(reason) or type(reason).__name__}.") from None
    if not settings.loopback and not settings.cert and not client._server_info.get("auth_required"):
        await client.close()
        raise Refused(f"{settings.server} lets anyone in.", "Give it users; `agent-bridge nats-config` writes them.")
    return client


async def hang_up(client: "Client") -> None:
    """The library closes only once the server has taken all that is buffered, which a silent one never does."""
    try:
        with suppress(Exception), keeping_cancellation():
            async with asyncio.timeout(1):
                await client.close()
    finally:
        if writer := getattr(client._transport, "_io_writer", None):
            writer.transport.abort()


async def _create_stream(js: "JetStreamContext") -> None:
    from nats.js import api, errors

    queue = api.RetentionPolicy.WORK_QUEUE
    for size in STREAM_SIZES:
        try:
            await js.add_stream(
                name=STREAM, subjects=["bridge.*.mail.*"], retention=queue, max_age=KEPT_FOR, max_bytes=size
            )
            return
        except TimeoutError:
            raise Unavailable("The server has no stream yet.", "Link the first machine of its configuration.") from None
        except errors.APIError as error:
            reason = error.description
            if error.err_code not in SIZE_ERRORS:
                break
    raise Unavailable(f"The server would not create the stream: {reason}.", "Check its account's JetStream limits.")


async def pieces_held(client: "Client", machine: str) -> dict[str, int]:
    """Count the pieces from this machine that the stream holds for each other machine."""
    info = await client.jetstream(timeout=3).stream_info(STREAM, subjects_filter=f"bridge.{machine}.mail.*")
    return {subject.rpartition(".")[2]: held for subject, held in (info.state.subjects or {}).items()}


async def open_consumer(client: "Client", machine: str) -> None:
    """Have all that is stored for this machine sent again to its inbox, from the oldest."""
    from nats.js import api, errors

    js = client.jetstream(timeout=3)
    try:
        await js.stream_info(STREAM)
    except errors.NotFoundError:
        await _create_stream(js)
    except errors.ServiceUnavailableError:
        raise Unavailable("The server does not run JetStream.", "Start it with -js.") from None
    with suppress(errors.NotFoundError):
        await js.delete_consumer(STREAM, machine)
    consumer = api.ConsumerConfig(
        name=machine,
        durable_name=machine,
        filter_subject=f"bridge.*.mail.{machine}",
        deliver_subject=f"{inbox(machine)}.mail",
        ack_policy=api.AckPolicy.EXPLICIT,
        max_ack_pending=500,
    )
    await js.add_consumer(STREAM, consumer)


def configuration(names: list[str], listen: str, folder: str, cert: str, key: str) -> tuple[str, dict[str, str]]:
    """The text of a server configuration, and the password that it gives each machine."""
    passwords = {name: secrets.token_hex(24) for name in names}
    lines = [f"listen: {dumps(listen)}", f"jetstream {{ store_dir: {dumps(folder)} }}"]
    if cert:
        lines.append(f"tls {{ cert_file: {dumps(cert)}, key_file: {dumps(key)} }}")
    lines += ["authorization {", "  users: ["]
    for name in names:
        publish = [f"bridge.{name}.>", f"$JS.ACK.{STREAM}.{name}.>", f"$JS.API.STREAM.INFO.{STREAM}"]
        publish += [
            f"$JS.API.CONSUMER.DELETE.{STREAM}.{name}",
            f"$JS.API.CONSUMER.CREATE.{STREAM}.{name}.bridge.*.mail.{name}",
        ]
        # Whoever defines the stream could have it republish under any name.
        if name == names[0]:
            publish.append(f"$JS.API.STREAM.CREATE.{STREAM}")
        subscribe = ["bridge.*.beat", f"bridge.*.confirm.{name}", f"{inbox(name)}.>"]
        lines += [
            f"    {{ user: {dumps(name)}, password: {dumps(passwords[name])}, permissions: {{",
            f"      publish: {dumps(publish)},",
            f"      subscribe: {dumps(subscribe)} }} }}",
        ]
    return "\n".join([*lines, "  ]", "}", ""]), passwords
