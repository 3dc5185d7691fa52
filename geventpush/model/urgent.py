"""An urgent push, which is one message for a few devices or users, and its form in `push_list`."""

import re
from contextlib import suppress
from typing import Annotated, Self

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from geventpush.documents import Table, convert, parse_document
from geventpush.errors import InputError
from geventpush.model.devices import GorushMeta
from geventpush.model.message import Message
from geventpush.model.message_input import check_limits, with_channel, with_normal_message
from geventpush.model.push_types import CALLS
from geventpush.model.sections import read_sections, to_written, with_empty_tables
from geventpush.model.timestamps import iso, read_exact_time
from geventpush.units import Duration

URGENT_RUN = "@urgent"
MAX_ENTRY_BYTES = 2**20
MAX_DEVICES = 1000
MAX_USERS = 1000
MAX_KEY_LENGTH = 200
CHECKED_MARK = b"checked:"
GATED_MARK = b"checked-2:"
"""Starts a checked push that version 0.2 would misread. That version rejects it as malformed."""
DROPPED = b"dropped"
"""Takes the place of an entry that was cancelled or erased before a daemon came to it."""
DEFAULT_LIFE_MS = 3_600_000
CATEGORY_LIFE_MS = 86_400_000
"""The default life of a push with a category, which must outlast a night's quiet hours."""
CALL_LIFE_MS = 60_000
"""The default life of a call, with a category too, since a late one must not ring."""
MAX_LIFE_MS = MAX_DELAY_MS = 30 * 86_400_000

SOURCE = "the push"
_CLOCK_SLACK_MS = 60_000
"""A caller's "30 days from now" is not refused because its clock is a little ahead."""
_Whole = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
_Label = Annotated[str, Meta(max_length=200)]
_Param = Annotated[str, Meta(max_length=4096)] | _Whole | float | bool | None
_Key = Annotated[str, Meta(max_length=MAX_KEY_LENGTH)] | _Whole


class Device(Struct, frozen=True, omit_defaults=True):
    platform: str | _Whole
    token: str
    id: _Whole | _Label | None = None
    user_id: _Whole | _Label | None = None
    registered_at: _Whole | _Label | None = None
    language: _Label | None = None
    timezone: _Label | None = None


class UrgentPush(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """A message for `devices`, `users`, a `segment` or a `channel`. It goes now, or at its time."""

    devices: Annotated[list[Device], Meta(min_length=1, max_length=MAX_DEVICES)] = []
    users: Annotated[list[_Whole | _Label], Meta(min_length=1, max_length=MAX_USERS)] = []
    segment: _Label | None = None
    channel: str | None = None
    params: Annotated[dict[_Label, _Param], Meta(max_length=100)] = {}
    message: Message
    category: _Label | None = None
    id: _Whole | _Label | None = None
    key: _Key | None = None
    delay: float | _Label | None = None
    send_at: float | _Label | None = None
    expires_at: float | _Label | None = None

    def __post_init__(self) -> None:
        names = (self.segment is not None) + (self.channel is not None)
        if bool(self.devices) + bool(self.users) + names != 1:
            raise ValueError("give exactly one of `devices`, `users` and `segment`, or a `channel`")
        if self.message.channel != self.channel:
            raise ValueError("`message.channel` cannot stand there; give it in place of `devices`")
        if self.params and self.segment is None:
            raise ValueError("`params` goes with `segment`; remove it")
        for user in self.users:
            if not str(user).strip():
                raise ValueError("`users` has a blank id; remove it")
        if self.key is not None:
            key_name(self.key, "key")
        if self.delay is not None and self.send_at is not None:
            raise ValueError("`delay` and `send_at` both say when; remove one")
        self.ends_ms(self.due_ms(0))

    @property
    def is_timed(self) -> bool:
        return self.delay is not None or self.send_at is not None

    @property
    def needs_look_up(self) -> bool:
        return not (self.devices or self.channel)

    @property
    def waits(self) -> bool:
        """Whether it is stored until it is due and looked up, instead of becoming jobs at once."""
        return self.needs_look_up or self.key is not None or self.is_timed

    @property
    def size(self) -> int:
        """How many devices it counts as in the backlog, before any look-up."""
        return len(self.devices) or len(self.users) or 1

    def due_ms(self, now_ms: int) -> int:
        if self.send_at is not None:
            return read_exact_time(self.send_at, "send_at")
        return now_ms if self.delay is None else now_ms + _read_delay(self.delay)

    def ends_ms(self, due_ms: int) -> int:
        """Return when the push expires, which is at most 30 days after it is due."""
        if self.expires_at is None:
            if self.message.type in CALLS:
                return due_ms + CALL_LIFE_MS
            return due_ms + (CATEGORY_LIFE_MS if self.category else DEFAULT_LIFE_MS)
        return min(read_exact_time(self.expires_at, "expires_at"), due_ms + MAX_LIFE_MS)

    def check_times(self, now_ms: int) -> None:
        """Raise InputError if it is due too far ahead, or only after it expires."""
        due_ms = self.due_ms(now_ms)
        if due_ms > now_ms + MAX_DELAY_MS + _CLOCK_SLACK_MS:
            field = "send_at" if self.delay is None else "delay"
            raise InputError(
                f"{SOURCE}: `{field}` is over 30 days ahead. Push it nearer its time, or schedule"
                " a campaign.",
                field,
            )
        if due_ms > now_ms and self.ends_ms(due_ms) <= due_ms:
            raise InputError(
                f"{SOURCE}: `expires_at` must be after {iso(due_ms)}, when it is due.", "expires_at"
            )

    def counted_from(self, now_ms: int) -> Self:
        """Turn a `delay` into a `send_at`, so that time spent in `push_list` is not added to it."""
        if self.delay is None:
            return self
        return replace(self, delay=None, send_at=self.due_ms(now_ms) / 1000)

    def as_entry(self) -> bytes:
        """Return it as another program would write it to `push_list`."""
        fields = msgspec.to_builtins(self) | {"message": to_written(self.message)}
        return _within_limit(msgspec.json.encode(fields))


class Cancel(Struct, frozen=True):
    """Cancels the push that waits under this key."""

    cancel: _Key

    def __post_init__(self) -> None:
        key_name(self.cancel, "cancel")


class CheckedPush(Struct, frozen=True, array_like=True):
    """A push that came over HTTP. A daemon has checked it, so the intake need not."""

    push: UrgentPush
    gorush: GorushMeta | None = None

    def pack(self) -> bytes:
        push = self.push
        if self.gorush:  # a push from gorush's API has not been through `parse_push`
            check_limits(msgspec.to_builtins(push.message), SOURCE)
        mark = GATED_MARK if is_for_people(push) or push.message.type else CHECKED_MARK
        return _within_limit(mark + msgspec.json.encode(self))


def is_for_people(push: UrgentPush) -> bool:
    """Whether it uses anything that needs the feature `people` in every daemon."""
    return bool(push.waits or push.category or push.message.languages)


def key_name(key: object, field: str) -> str:
    """Return a key's one spelling, in which 42 and "42" are equal. Raises ValueError."""
    text = "" if key is None else str(key).strip()
    if not (0 < len(text) <= MAX_KEY_LENGTH and text.isprintable()):
        raise ValueError(f"`{field}` must be 1 to {MAX_KEY_LENGTH} printable characters")
    return text


def unpack_checked(entry: bytes) -> CheckedPush | None:
    """Decode an entry that `CheckedPush.pack` made. Return None for any other."""
    for mark in (CHECKED_MARK, GATED_MARK):
        if entry.startswith(mark):
            return _decode_checked(memoryview(entry)[len(mark) :])
    return None


def parse_entry(entry: bytes) -> UrgentPush | Cancel:
    raw = parse_document(_within_limit(entry), SOURCE, is_json=True)
    return convert(raw, Cancel, SOURCE) if "cancel" in raw else _convert_push(raw)


def parse_push(entry: bytes) -> UrgentPush:
    return _convert_push(parse_document(_within_limit(entry), SOURCE, is_json=True))


def _convert_push(raw: Table) -> UrgentPush:
    # A blank id comes from an unset variable, and must not make pushes count as repeats.
    if not str(raw.get("id")).strip():
        del raw["id"]
    for name in ("devices", "users", "params"):
        if raw.get(name, 0) is None:
            del raw[name]
    if raw.get("params") == []:  # PHP writes an empty table so.
        del raw["params"]
    for device in raw["devices"] if isinstance(raw.get("devices"), list) else ():
        if isinstance(device, dict) and isinstance(device.get("token"), dict):  # a subscription
            device["token"] = msgspec.json.encode(device["token"]).decode()
    raw = with_channel(with_normal_message(raw, SOURCE), raw.get("channel"))
    if isinstance(raw.get("message"), dict):
        raw["message"] = with_empty_tables(raw["message"])
    return convert(read_sections(raw, SOURCE), UrgentPush, SOURCE)


def _within_limit(entry: bytes) -> bytes:
    if len(entry) > MAX_ENTRY_BYTES:
        raise InputError(f"{SOURCE} is over the limit of 1 MB. Split it.")
    return entry


def _read_delay(given: float | str) -> int:
    if isinstance(given, str) and not re.fullmatch(r"\d{1,12}(\.\d+)?", given):
        with suppress(ValueError):
            return Duration.parse(given).ms
    elif 0 <= float(given) < 1e12:
        return round(float(given) * 1000)
    raise ValueError('`delay` must be seconds or a duration like "10m", from 0 to "30d"')


_decode_checked = msgspec.json.Decoder(CheckedPush).decode
encode_message = msgspec.json.Encoder().encode
decode_message = msgspec.json.Decoder(Message).decode
