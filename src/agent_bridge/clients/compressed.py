"""A Zstandard file as a stream of lines that can skip forward."""

import io
from typing import IO, Any

import zstandard


class _Frames(io.RawIOBase):
    def __init__(self, path: str) -> None:
        self._stream: Any = zstandard.ZstdDecompressor().stream_reader(io.FileIO(path), read_across_frames=True)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return int(self._stream.readinto(buffer))
        except zstandard.ZstdError as error:
            raise OSError(str(error)) from error

    def seek(self, offset: int, whence: int = 0) -> int:
        try:
            return int(self._stream.seek(offset, whence))
        except zstandard.ZstdError as error:
            raise OSError(str(error)) from error

    def close(self) -> None:
        self._stream.close()
        super().close()


def open_compressed(path: str) -> IO[bytes]:
    return io.BufferedReader(_Frames(path), 1 << 18)
