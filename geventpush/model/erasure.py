"""What is left of an erased user's row: its place, so that every count and offset stays true."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from geventpush.model.devices import (
    DIGEST_BYTES,
    PUSH_COLUMN,
    Cell,
    Devices,
    Job,
    UrgentMessage,
    are_all,
)
from geventpush.model.users import digest_user, digest_users, user_name

ERASED = "erased"
"""The fault of a blanked row in a staged page."""
BLANK_DIGEST = bytes(DIGEST_BYTES)
_STAND_IN = "\x01erased:"
_NOBODY = digest_user(None)


def identities(devices: Devices) -> bytes:
    """A packed digest for each device: its user's, or in a row without a `user_id` its token's."""
    if devices.user_ids and are_all(devices.user_ids, list[int]):
        return digest_users(devices)
    if not devices.user_ids and devices.digests:
        return devices.digests
    if (users := b"".join(map(digest_user, devices.user_ids))) and _NOBODY not in users:
        return users
    return b"".join(_identity(devices, at) for at in range(len(devices)))


def _identity(devices: Devices, at: int) -> bytes:
    if devices.user_ids and (name := user_name(devices.user_ids[at])):
        return digest_user(name)
    return devices.digest(at) or digest_user(devices.tokens[at] if devices.tokens else None)


def stand_in(devices: Devices, at: int, salt: str) -> Cell:
    """The `user_id` of that row once it is blank. With one salt, a user's rows still count once."""
    if not (devices.digests or (devices.user_ids and user_name(devices.user_ids[at]))):
        return None  # The row counted for nobody.
    return _STAND_IN + xxh3_64_hexdigest(_identity(devices, at) + salt.encode())


def is_blank(devices: Devices, at: int) -> bool:
    user_id = devices.user_ids[at] if devices.user_ids else None
    return isinstance(user_id, str) and user_id.startswith(_STAND_IN)


def blanked(devices: Devices, positions: Sequence[int], salt: str, *, is_urgent: bool) -> Devices:
    """Empty every cell of those rows, except the number of an urgent device's push."""
    if not positions:
        return devices

    def emptied(column: list[Any], blank: object = None) -> list[Any]:
        cells = list(column)
        for at in positions if cells else ():
            cells[at] = blank
        return cells

    user_ids: list[Cell] = list(devices.user_ids) or [None] * len(devices)
    digests = bytearray(devices.digests)
    for at in positions:
        user_ids[at] = stand_in(devices, at, salt)
        if digests:
            digests[at * DIGEST_BYTES : (at + 1) * DIGEST_BYTES] = BLANK_DIGEST
    others = {
        name: cells if is_urgent and name == PUSH_COLUMN else emptied(cells)
        for name, cells in devices.others.items()
    }
    return Devices(
        emptied(devices.ids),
        user_ids,
        bytes(digests),
        emptied(devices.tokens, ""),
        emptied(devices.registered_at),
        others,
        emptied(devices.spellings),
    )


def blanked_job(job: Job, positions: Sequence[int], salt: str) -> Job:
    """Blank those rows, and the text of each urgent push that has no other device in the job."""
    if not positions:
        return job
    devices = blanked(job.devices, positions, salt, is_urgent=bool(job.pushes))
    if not job.pushes:
        return replace(job, devices=devices)
    wanted = {n for n, token in zip(devices.push_numbers, devices.tokens, strict=True) if token}
    gone = {job.devices.tokens[at] for at in positions}
    pushes = {n: _without(push, gone, is_wanted=n in wanted) for n, push in job.pushes.items()}
    return replace(job, devices=devices, pushes=pushes)


def _without(push: UrgentMessage, tokens: set[str], *, is_wanted: bool) -> UrgentMessage:
    if meta := push.gorush:
        meta = replace(meta, spellings={k: v for k, v in meta.spellings.items() if k not in tokens})
        meta = meta if is_wanted else replace(meta, notif_id="", text="")
    return replace(push, gorush=meta, message=push.message if is_wanted else b"{}")
