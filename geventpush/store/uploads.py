"""The rows of a file, a list or a retry, staged in Redis so that daemons need no shared disk."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import msgspec

from geventpush.model.devices import Page
from geventpush.store.shard import Shard, new_token

_LIFE_S = 3600


@dataclass(frozen=True, slots=True)
class Upload:
    key: str
    pages: int
    rows: int
    digest: str


def upload(shard: Shard, pages: Iterable[Page]) -> Upload:
    """Stage pages out of the daemons' sight. If reading them fails, nothing is left."""
    key, sizes = shard.keys.upload(new_token()), list[int]()

    def stage(page: Page, blob: bytes) -> None:
        args = {"number": len(sizes), "life_s": _LIFE_S}
        shard.script("stage", args, blobs=[blob], more_keys=[key])
        sizes.append(len(page))

    try:
        digest = digest_rows(pages, stage)
    except BaseException:
        if sizes:
            shard.command("unlink", key)
        raise
    return Upload(key, len(sizes), sum(sizes), digest)


def digest_rows(
    pages: Iterable[Page], on_packed: Callable[[Page, bytes], None] = lambda *_: None
) -> str:
    """Part of a stored fingerprint, so neither the packing nor the size of a page may change."""
    digest, is_empty = hashlib.sha256(), True
    for page in pages:
        digest.update(blob := msgspec.msgpack.encode(page))
        on_packed(page, blob)
        is_empty = False
    return "" if is_empty else digest.hexdigest()
