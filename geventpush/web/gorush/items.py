"""gorush's request, read as Go reads it: any letter case, null for absent, and strict types."""

import re
from functools import cache
from typing import Any

import msgspec
from msgspec import Struct, field, inspect

from geventpush.documents import Table, check_values

# JavaScript leaves half an emoji when it cuts a text short.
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


class Android(Struct, omit_defaults=True):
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


class Iphone(Struct, omit_defaults=True):
    headers: dict[str, str] = {}
    payload: Table = {}
    fcm_options: Table = {}
    live_activity_token: str = ""


class Webpush(Struct, omit_defaults=True):
    headers: dict[str, str] = {}
    data: dict[str, str] = {}
    notification: Table = {}
    fcm_options: Table = {}


class FcmOptions(Struct, omit_defaults=True):
    analytics_label: str = ""


class Item(Struct):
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
    android: Android | None = None
    apns: Iphone | None = None
    webpush: Webpush | None = None
    fcm_options: FcmOptions | None = None

    huawei_data: str = ""
    huawei_notification: Table = {}
    huawei_collapse_key: int = 0
    huawei_ttl: str = ""
    bi_tag: str = ""
    fast_app_target: int = 0


class _Request(Struct):
    notifications: list[Item]


def read_items(body: bytes) -> list[Item]:
    """Raises ValueError, with words for a person."""
    try:
        text = _LONE_SURROGATE.sub(
            lambda found: found[1] or "\ufffd", body.decode(errors="replace")
        )
        raw = msgspec.json.decode(text)
        check_values(raw)
        return msgspec.convert(_folded(raw, _Request), _Request).notifications
    except RecursionError:
        raise ValueError("The body nests too deeply") from None
    except msgspec.MsgspecError as error:
        raise ValueError(str(error)) from None


def _folded(raw: object, shape: type) -> object:
    """With the keys of structs in lower case, and without their nulls or PHP's `[]` for `{}`."""
    if isinstance(raw, list):
        return [_folded({} if each is None else each, shape) for each in raw]
    if not isinstance(raw, dict):
        return raw
    table = {key.lower(): value for key, value in raw.items() if value is not None}
    for key in _tables_in(shape) & table.keys():
        table[key] = {} if table[key] == [] else table[key]
    for key, inner in _structs_in(shape).items():
        if key in table:
            table[key] = _folded(table[key], inner)
    for key in _texts_in(shape) & table.keys():
        table[key] = _blanked(table[key])
    return table


def _blanked(texts: object) -> object:
    if isinstance(texts, dict):
        return {key: "" if text is None else text for key, text in texts.items()}
    return ["" if text is None else text for text in texts] if isinstance(texts, list) else texts


@cache
def _texts_in(shape: type) -> set[str]:
    fields = msgspec.structs.fields(shape)
    return {each.encode_name for each in fields if each.type in (list[str], dict[str, str])}


@cache
def _tables_in(shape: type) -> set[str]:
    info: Any = inspect.type_info(shape)
    return {
        each.encode_name
        for each in info.fields
        for option in getattr(each.type, "types", [each.type])
        if isinstance(option, inspect.StructType | inspect.DictType)
    }


@cache
def _structs_in(shape: type) -> dict[str, type]:
    info: Any = inspect.type_info(shape)
    return {
        each.encode_name: option.cls
        for each in info.fields
        for option in getattr(each.type, "types", [getattr(each.type, "item_type", None)])
        if isinstance(option, inspect.StructType)
    }
