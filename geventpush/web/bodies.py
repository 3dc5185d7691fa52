"""Reads the bodies of requests, with a limit on each and on all that are in memory together."""

from collections.abc import Iterator
from contextlib import contextmanager

import falcon

from geventpush.web.problems import RefusalError
from geventpush.web.server import BODY_S

MAX_BODY_BYTES = 16 * 2**20
MAX_BUFFERED_BYTES = 64 * 2**20
MAX_VALUES = 1_000_000
_PIECE_BYTES = 32 * 2**10


class BodyReader:
    def __init__(self) -> None:
        self._buffered = 0

    @contextmanager
    def read(self, request: falcon.Request, limit: int = MAX_BODY_BYTES) -> Iterator[bytes]:
        """Read the whole body. It counts against `MAX_BUFFERED_BYTES` until the block ends.

        A body of one piece, 32 KB, is read even when that limit is reached.
        """
        pieces: list[bytes] = []
        size = 0
        try:
            _check_size(request.content_length or 0, limit)
            while piece := _read_piece(request):
                pieces.append(piece)
                size += len(piece)
                self._buffered += len(piece)
                _check_size(size, limit)
                if size > _PIECE_BYTES and self._buffered > MAX_BUFFERED_BYTES:
                    raise RefusalError(
                        503, "Too many large requests are in hand. Try again shortly."
                    )
            body = b"".join(pieces)
            pieces.clear()
            # Count before parsing, since tiny values take thirty times their bytes in memory.
            if size > MAX_VALUES and sum(map(body.count, b",[{")) > MAX_VALUES:
                raise RefusalError(413, f"The body has over {MAX_VALUES:,} values. Split it.")
            yield body
        finally:
            self._buffered -= size


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise RefusalError(413, f"The body is over the limit of {limit >> 20} MB. Split it.")


def _read_piece(request: falcon.Request) -> bytes:
    try:
        return request.stream.read(_PIECE_BYTES)
    except TimeoutError:
        raise RefusalError(408, f"The body took over {BODY_S} s. Send it faster.") from None
    except OSError:
        raise RefusalError(400, "The body ends early, or its chunks are malformed.") from None
