"""What travels between the daemon and those who dial it: `KIND NUMBER LENGTH\\n`, then that many bytes."""

MAX_LINE = 100 * 1024 * 1024  # 16 MiB of text, were every character escaped
MAX_FRAME = MAX_LINE + 1024
EDGE = 512  # what is kept of each end of a longer line, to find its id in

# To the daemon. All but HELLO and POSTED are held by the sender until a reply retires their number.
HELLO = b"H"  # also the answer to PINNED
REQUEST = b"Q"
REPLAY = b"P"  # a request that an earlier daemon may have seen
PINNED = b"I"  # the handshake again, which needs no answer
OVERSIZE = b"O"  # the two ends of a line that was too long
RECEIVED = b"A"  # the reply with this number has been passed on
ABANDONED = b"C"  # the reply with this number will not be passed on
POSTED = b"D"
CLOSING = b"E"

# From the daemon.
REPLY = b"R"
REPLY_WITH_MAIL = b"M"  # answer with RECEIVED
REPLY_AND_PIN = b"K"
NOTE = b"N"  # pass on; it answers nothing
POST = b"W"  # write to a socket that the environment names, and answer with POSTED
LAUNCH = b"L"  # start a part of the bridge with this environment, and answer with POSTED
HANDOVER = b"U"  # a newer daemon is coming, so start none
STOPPED = b"B"  # start no daemon until there is a call to make
EXIT = b"X"

Frame = tuple[bytes, int, bytes]


def pack(kind: bytes, number: int = 0, payload: bytes = b"") -> bytes:
    return header(kind, number, len(payload)) + payload


def header(kind: bytes, number: int, length: int) -> bytes:
    return b"%b %d %d\n" % (kind, number, length)


def join(*fields: str) -> bytes:
    """Arguments, paths and variables can hold any character but NUL."""
    return "\0".join(fields).encode(errors="surrogateescape")


def split(payload: bytes) -> list[str]:
    return payload.decode(errors="surrogateescape").split("\0")


class Parser:
    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[Frame]:
        """The frames that are now whole. Raises `ValueError` at anything that is not a frame."""
        buffer = self._buffer
        buffer += data
        frames: list[Frame] = []
        while (end := buffer.find(b"\n", 0, 48)) >= 0:
            kind, number, length = bytes(buffer[:end]).split(b" ")
            if len(kind) != 1 or not (number.isdigit() and length.isdigit()) or len(number) > 18:
                raise ValueError("no frame header")
            if (size := int(length)) > MAX_FRAME:
                raise ValueError("frame too large")
            if len(buffer) < (stop := end + 1 + size):
                return frames
            frames.append((kind, int(number), bytes(memoryview(buffer)[end + 1 : stop])))
            del buffer[:stop]
        if len(buffer) >= 48:
            raise ValueError("no frame header")
        return frames
