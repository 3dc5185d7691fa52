"""Uploads the rows of a file, a list or a retry to Redis, so that daemons need no shared disk."""

import hashlib
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import IO

import msgspec

from geventpush.errors import InputError
from geventpush.model.devices import Page
from geventpush.store.shard import Shard, new_token

_LIFE_S = 3600
_BLOCK_ROWS = 5000
_BLOCK_BYTES_IN_MEMORY = 16 * 2**20

_encode = msgspec.msgpack.Encoder().encode


@dataclass(frozen=True, slots=True)
class Upload:
    key: str
    pages: int
    rows: int
    digest: str


def upload(shard: Shard, pages: Iterable[Page]) -> Upload:
    """Store the pages where no daemon looks yet. If reading them fails, nothing is left."""
    key, sizes = shard.keys.upload(new_token()), list[int]()

    def staged() -> Iterator[Page]:
        for page in pages:
            args = {"number": len(sizes), "life_s": _LIFE_S}
            shard.script("stage", args, blobs=[_encode(page)], more_keys=[key])
            sizes.append(len(page))
            yield page

    try:
        digest = digest_rows(staged())
    except BaseException:
        if sizes:
            shard.command("unlink", key)
        raise
    return Upload(key, len(sizes), sum(sizes), digest)


def digest_rows(pages: Iterable[Page]) -> str:
    """The SHA-256 of the rows, packed as pages of 5,000 however they were really paged.

    It is part of a stored fingerprint, so neither the packing nor that number may change.
    """
    digest, is_empty = hashlib.sha256(), True
    with SpooledTemporaryFile(_BLOCK_BYTES_IN_MEMORY) as spool:
        block = _Block(spool)
        for page in pages:
            is_empty, start = False, 0
            while start < len(page):
                stop = start + _BLOCK_ROWS - block.rows
                block.add(page.cut(start, stop))
                start = stop
                if block.rows == _BLOCK_ROWS:
                    for piece in block.packed():
                        digest.update(piece)
                    block = _Block(spool)
        for piece in block.packed() if block.rows else ():
            digest.update(piece)
    return "" if is_empty else digest.hexdigest()


class _Block:
    """Up to 5,000 rows that are hashed as one page.

    A page is packed column by column, so the cells wait in `spool`, which spills to a file if the
    rows are wide.
    """

    def __init__(self, spool: IO[bytes]) -> None:
        self.rows = 0
        self._spool = spool
        self._spool.seek(0)
        self._pieces: dict[str, list[tuple[int, int]]] = defaultdict(list)
        self._faults: dict[int, str] = {}

    def add(self, page: Page) -> None:
        self._faults |= {self.rows + at: fault for at, fault in page.faults.items()}
        self.rows += len(page)
        try:
            for name, cells in page.columns.items():
                packed = memoryview(_encode(cells))[len(_array_start(len(cells))) :]
                self._pieces[name].append((self._spool.tell(), len(packed)))
                self._spool.write(packed)
            self._spool.flush()
        except OSError as error:
            raise InputError(
                f"Rows this wide need a temporary file, which cannot be written: {error.strerror}."
                " Drop the columns that the message does not use, or set TMPDIR."
            ) from None

    def packed(self) -> Iterator[bytes]:
        """The MessagePack of the whole page, in pieces."""
        yield _map_start(2 if self._faults else 1) + _encode("columns")
        yield _map_start(len(self._pieces))
        for name, pieces in self._pieces.items():
            yield _encode(name) + _array_start(self.rows)
            for offset, length in pieces:
                self._spool.seek(offset)
                yield self._spool.read(length)
        if self._faults:
            yield _encode("faults") + _encode(self._faults)


def _array_start(length: int) -> bytes:
    return bytes([0x90 + length]) if length < 16 else struct.pack(">BH", 0xDC, length)


def _map_start(length: int) -> bytes:
    return bytes([0x80 + length]) if length < 16 else struct.pack(">BH", 0xDE, length)
