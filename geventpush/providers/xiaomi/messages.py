"""Turns a message into the fields of Xiaomi's form."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from geventpush.documents import Table
from geventpush.errors import InputError
from geventpush.model.message import pruned
from geventpush.providers.envelopes import Envelope
from geventpush.providers.replies import DAY_S

_MAX_TEXT_LENGTHS = {"title": 49, "body": 127}
_MAX_VARIABLE_LENGTH = 128
_OPENS_APP, _OPENS_INTENT, _OPENS_PAGE = 1, 2, 3


class Section(Struct):
    """`title` and `body` replace the message's. `extra` has any further `extra.*` fields."""

    title: str | None = None
    body: str | None = None
    channel_id: str | int | None = None
    template_id: str | int | None = None
    template_param: Annotated[dict[str, str | int], Meta(max_length=9)] | None = None
    intent_uri: str | None = None
    web_uri: str | None = None
    notify_id: Annotated[int, Meta(ge=0, lt=2**31)] | None = None
    notify_type: Annotated[int, Meta(ge=-1, le=7)] | None = None
    extra: dict[str, str | int] | None = None

    def __post_init__(self) -> None:
        if self.template_param and self.template_id is None:
            raise ValueError("`template_param` goes with a `template_id`; add that")
        if {"template_param", "extra.template_param"} & (self.extra or {}).keys():
            raise ValueError("`template_param` goes beside `extra`, as a table; move it")
        if self.intent_uri and self.web_uri:
            raise ValueError("give either `intent_uri` or `web_uri`, not both")
        if "" in (self.template_param or {}).values():
            raise ValueError("`template_param` has an empty value, which Xiaomi refuses")


class _Texts(Struct):
    title: str = ""
    body: str = msgspec.field(default="", name="description")
    variables: str = msgspec.field(default="{}", name="extra.template_param")


def form_fields(envelope: Envelope) -> Table:
    """The fields of a request, without the devices and the package's name."""
    message = envelope.message
    own = msgspec.convert(message.section("xiaomi"), Section)
    variables = {name: str(value) for name, value in (own.template_param or {}).items()}
    effect = _OPENS_INTENT if own.intent_uri else _OPENS_PAGE if own.web_uri else _OPENS_APP
    extra = {
        "notify_effect": effect,
        "intent_uri": own.intent_uri,
        "web_uri": own.web_uri,
        "channel_id": own.channel_id,
        "template_id": own.template_id,
        "template_param": None if own.template_id is None else _as_json(variables),
        **{key.removeprefix("extra."): value for key, value in (own.extra or {}).items()},
    }
    longest_s = DAY_S if own.template_id is None else 10 * DAY_S
    ttl_s = None if message.ttl is None else max(1, min(message.ttl, longest_s))
    fields = {
        "title": own.title or message.title,
        "description": own.body or message.body,
        "payload": _as_json(message.data) if message.data else None,
        "pass_through": 0,
        "notify_type": -1 if own.notify_type is None else own.notify_type,
        # Without an id, each notification would replace the app's last one.
        "notify_id": envelope.collapse_number if own.notify_id is None else own.notify_id,
        "time_to_live": ttl_s and ttl_s * 1000,
    }
    return pruned(fields | {f"extra.{key}": value for key, value in extra.items()})


def check_texts(payload: bytes) -> None:
    texts = msgspec.json.decode(payload, type=_Texts)
    for key, most in _MAX_TEXT_LENGTHS.items():
        if len(getattr(texts, key)) > most:
            raise InputError(
                f"Xiaomi takes a `message.{key}` of {most} characters at most. Shorten it, or give"
                " another under [message.xiaomi].",
                f"message.{key}",
            )
    variables = msgspec.json.decode(texts.variables, type=dict[str, str])
    if any(len(value) > _MAX_VARIABLE_LENGTH for value in variables.values()):
        key = "message.xiaomi.template_param"
        raise InputError(f"A value of `{key}` has over {_MAX_VARIABLE_LENGTH} characters.", key)


def _as_json(table: Table) -> str:
    return msgspec.json.encode(table).decode()
