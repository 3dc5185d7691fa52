"""Parses gorush's request as Go does: keys in any case, null for absent, and strict types."""

import re
from functools import cache
from typing import Any

import msgspec
from msgspec import Struct, field, inspect

from geventpush.documents import Table, check_values

# Matches half a surrogate pair, which JavaScript leaves when it cuts text inside an emoji.
_LONE_SURROGATE = re.compile(r"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..", re.IGNORECASE)


class Alert(Struct, rename="kebab", omit_defaults=True):
    title: str = ""
    subtitle: str = ""
    body: str = ""
    action: str = ""
    action_loc_key: str = ""
    launch_image: str = ""
    loc_key: str = ""
    title_loc_key: str = ""
    summary_arg: str = ""
    loc_args: list[str] = []
    title_loc_args: list[str] = []
    summary_arg_count: int = 0


class Notification(Struct, omit_defaults=True):
    title: str = ""
    body: str = ""
    image: str = ""


class AndroidConfig(Struct, omit_defaults=True):
    collapse_key: str = ""
    priority: str = ""
    ttl: str = ""
    restricted_package_name: str = ""
    data: dict[str, str] = {}
    direct_boot_ok: bool = False
    bandwidth_constrained_ok: bool = False
    restricted_satellite_ok: bool = False
    fcm_options: Table = {}
    notification: Table = {}


class ApnsConfig(Struct, omit_defaults=True):
    headers: dict[str, str] = {}
    payload: Table = {}
    fcm_options: Table = {}
    live_activity_token: str = ""


class WebpushConfig(Struct, omit_defaults=True):
    headers: dict[str, str] = {}
    data: dict[str, str] = {}
    notification: Table = {}
    fcm_options: Table = {}


class FcmOptions(Struct, omit_defaults=True):
    analytics_label: str = ""


class Item(Struct):
    """One entry of the request's `notifications`."""

    platform: int = 0
    tokens: list[str] = []
    notif_id: str = ""
    to: str = ""
    topic: str = ""
    condition: str = ""
    title: str = ""
    message: str = ""
    image: str = ""
    priority: str = ""
    content_available: bool = False
    mutable_content: bool = False
    sound: Any = None
    data: Table = {}
    retry: int = 0
    dry_run: bool = False

    apns_id: str = ""
    collapse_id: str = ""
    push_type: str = ""
    expiration: int = 0
    badge: int = -1
    category: str = ""
    thread_id: str = field(default="", name="thread-id")
    url_args: list[str] = field(default_factory=list, name="url-args")
    interruption_level: str = ""
    relevance_score: float | None = field(default=None, name="relevance-score")
    name: str = ""
    volume: float = 0
    production: bool = False
    development: bool = False
    alert: Alert | None = None
    event: str = ""
    attributes_type: str = field(default="", name="attributes-type")
    content_state: Table = field(default_factory=dict, name="content-state")
    attributes: Table = {}
    timestamp: int = 0
    stale_date: int = field(default=0, name="stale-date")
    dismissal_date: int = field(default=0, name="dismissal-date")

    notification: Notification | None = None
    android: AndroidConfig | None = None
    apns: ApnsConfig | None = None
    webpush: WebpushConfig | None = None
    fcm_options: FcmOptions | None = None

    huawei_data: str = ""
    huawei_notification: Table = {}
    huawei_collapse_key: int = 0
    huawei_ttl: str = ""
    bi_tag: str = ""
    fast_app_target: int = 0


class _Request(Struct):
    notifications: list[Item]


_REQUEST = inspect.type_info(_Request)


def read_items(body: bytes) -> list[Item]:
    """Parse the body. Raise ValueError, with a message for the caller, if it is malformed."""
    try:
        text = body.decode(errors="replace")
        text = _LONE_SURROGATE.sub(lambda found: found[1] or "\ufffd", text)
        raw = msgspec.json.decode(text)
        check_values(raw)
        return msgspec.convert(_normalised(raw, _REQUEST), _Request).notifications
    except RecursionError:
        raise ValueError("The body nests too deeply") from None
    except msgspec.MsgspecError as error:
        raise ValueError(str(error)) from None


def _normalised(raw: object, shape: inspect.Type) -> object:
    """Rewrite what Go would accept for `shape` into what msgspec accepts.

    A struct's keys become lower case, its nulls are dropped, and PHP's `[]` becomes `{}`.
    A null in a list or a map becomes the empty value of its type.
    """
    if isinstance(shape, inspect.StructType) and isinstance(raw, dict):
        table = {key.lower(): value for key, value in raw.items() if value is not None}
        fields = _fields_of(shape.cls)
        for key in fields.keys() & table.keys():
            value, kind = table[key], fields[key]
            is_table = isinstance(kind, inspect.StructType | inspect.DictType)
            table[key] = {} if is_table and value == [] else _normalised(value, kind)
        return table
    if isinstance(shape, inspect.ListType) and isinstance(raw, list):
        if isinstance(shape.item_type, inspect.StrType):
            return ["" if text is None else text for text in raw]
        return [_normalised({} if each is None else each, shape.item_type) for each in raw]
    is_texts = isinstance(shape, inspect.DictType) and isinstance(shape.value_type, inspect.StrType)
    if is_texts and isinstance(raw, dict):
        return {key: "" if text is None else text for key, text in raw.items()}
    return raw


@cache
def _fields_of(struct: type) -> dict[str, inspect.Type]:
    """Return the type of each of the struct's JSON keys, with `X | None` as `X`."""
    info: Any = inspect.type_info(struct)
    return {each.encode_name: getattr(each.type, "types", [each.type])[0] for each in info.fields}
