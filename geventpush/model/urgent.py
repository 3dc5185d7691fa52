"""An urgent push, which is one message for a few devices, and its form in `push_list`."""

import re
from datetime import datetime
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from geventpush.documents import convert, parse_document
from geventpush.errors import InputError
from geventpush.model.devices import GorushMeta
from geventpush.model.message import Message
from geventpush.model.message_input import check_limits, with_normal_message
from geventpush.model.sections import read_sections, with_empty_tables
from geventpush.model.timestamps import epoch_ms, read_moment

URGENT_RUN = "@urgent"
MAX_ENTRY_BYTES = 2**20
MAX_DEVICES = 1000
CHECKED_MARK = b"checked:"
DEFAULT_LIFE_MS = 3_600_000
MAX_LIFE_MS = 30 * 86_400_000

_SOURCE = "the push"
_Whole = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
_Label = Annotated[str, Meta(max_length=200)]


class Device(Struct, frozen=True, omit_defaults=True):
    platform: str | _Whole
    token: str
    id: _Whole | _Label | None = None
    user_id: _Whole | _Label | None = None
    registered_at: _Whole | _Label | None = None


class UrgentPush(Struct, frozen=True, omit_defaults=True):
    devices: Annotated[list[Device], Meta(min_length=1, max_length=MAX_DEVICES)]
    message: Message
    id: _Whole | _Label | None = None
    expires_at: float | _Label | None = None

    def __post_init__(self) -> None:
        if self.message.languages:
            raise ValueError("`message.languages` is for campaigns; push the text in one language")
        self.ends_ms(0)

    def ends_ms(self, now_ms: int) -> int:
        """Return when the push expires: in an hour by default, and in 30 days at most."""
        if self.expires_at is None:
            return now_ms + DEFAULT_LIFE_MS
        text, ends = str(self.expires_at), None
        if re.fullmatch(r"[\d.]+", text):
            ends = read_moment(text, now_ms) if re.fullmatch(r"\d{9,19}(\.\d+)?", text) else None
        elif re.search(r"(Z|:\d\d(\.\d+)? ?[+-]\d\d(:?\d\d)?)$", text):
            ends = epoch_ms(datetime.fromisoformat(text))
        if ends is None:
            raise ValueError('`expires_at` must be epoch seconds, or like "2027-01-08T09:00:00Z"')
        return max(0, min(ends, now_ms + MAX_LIFE_MS))


class CheckedPush(Struct, frozen=True, array_like=True):
    """A push that came over HTTP. A daemon has checked it, so the intake need not."""

    push: UrgentPush
    gorush: GorushMeta | None = None

    def pack(self) -> bytes:
        if self.gorush:  # a push from gorush's API has not been through `parse_push`
            check_limits(msgspec.to_builtins(self.push.message), _SOURCE)
        return _within_limit(CHECKED_MARK + msgspec.json.encode(self))


def unpack_checked(entry: bytes) -> CheckedPush:
    return _decode_checked(memoryview(entry)[len(CHECKED_MARK) :])


def _within_limit(entry: bytes) -> bytes:
    if len(entry) > MAX_ENTRY_BYTES:
        raise InputError(f"{_SOURCE} is over the limit of 1 MB. Split it.")
    return entry


def parse_push(entry: bytes) -> UrgentPush:
    raw = parse_document(_within_limit(entry), _SOURCE, is_json=True)
    # A blank id comes from an unset variable, and must not make pushes count as repeats.
    if not str(raw.get("id")).strip():
        del raw["id"]
    for device in raw["devices"] if isinstance(raw.get("devices"), list) else ():
        if isinstance(device, dict) and isinstance(device.get("token"), dict):  # a subscription
            device["token"] = msgspec.json.encode(device["token"]).decode()
    raw = with_normal_message(raw, _SOURCE)
    if isinstance(raw.get("message"), dict):
        raw["message"] = with_empty_tables(raw["message"])
    return convert(read_sections(raw, _SOURCE), UrgentPush, _SOURCE)


_decode_checked = msgspec.json.Decoder(CheckedPush).decode
encode_message = msgspec.json.Encoder().encode
decode_message = msgspec.json.Decoder(Message).decode
