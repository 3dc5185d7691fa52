"""The stand-in for Xiaomi's Mi Push. It shares no code with the sender."""

import json
import math
from urllib.parse import parse_qsl

from geventpush.sandbox.keyring import TOPIC, Keyring
from geventpush.sandbox.wire import Answer, ReceivedPush, json_object

PATH = "/v3/message/regid"
CHANNEL = "100001"
TEMPLATE, TEMPLATE_VARIABLES = "P10001", {"keywords1"}
_DAY_MS = 86_400_000
_FIELDS = """registration_id restricted_package_name title description payload pass_through
    notify_type notify_id time_to_live"""
_EFFECTS = {"1": "title", "2": "extra.intent_uri", "3": "extra.web_uri"}
"""By `extra.notify_effect`: the field that it needs."""


def xiaomi_error(code: int) -> Answer:
    said = {"result": "error", "code": code, "reason": "Refused by the sandbox", "trace_id": "1"}
    return Answer(200, json.dumps(said).encode())


class FakeXiaomi:
    """An id that starts with `dead` or `bad` is listed as bad, since Xiaomi gives no cause."""

    def __init__(self, keyring: Keyring) -> None:
        self.secret = keyring.xiaomi_secret
        self.quota: float = math.inf
        """How many more devices may get a message that has no template."""

    def split_by_device(self, push: ReceivedPush) -> list[ReceivedPush] | Answer:
        if push.headers.get("authorization") != f"key={self.secret}":
            return xiaomi_error(21301)
        is_form = push.headers.get("content-type", "").startswith("application/x-www-form-urlenc")
        form = dict(parse_qsl(push.body.decode("latin-1"))) if is_form else {}
        ids = [each for each in form.pop("registration_id", "").split(",") if each]
        if not ids:
            return xiaomi_error(10016)
        if form.get("restricted_package_name") != TOPIC:
            return xiaomi_error(22022)
        if form.get("extra.channel_id", CHANNEL) != CHANNEL:
            return xiaomi_error(27001)
        if len(ids) > 1000 or not (_is_well_formed(form) and _fits_template(form)):
            return xiaomi_error(10017)
        if "extra.template_id" not in form:
            if len(ids) > self.quota:
                return xiaomi_error(200001)
            self.quota -= len(ids)
        return push.for_devices(ids, json.dumps(form, ensure_ascii=False).encode())

    @staticmethod
    def answer(devices: list[ReceivedPush]) -> tuple[Answer, list[ReceivedPush]]:
        """Return the reply, and the devices that were accepted."""
        sent = [each for each in devices if not each.token.startswith(("dead", "bad"))]
        bad = [each.token for each in devices if each.token.startswith(("dead", "bad"))]
        if not sent:
            return xiaomi_error(20301), sent
        data = {"id": "scm1"} | ({"bad_regids": ",".join(bad)} if bad else {})
        return Answer(200, json.dumps({"result": "ok", "code": 0, "data": data}).encode()), sent


def _is_well_formed(form: dict[str, str]) -> bool:
    longest_ms = 10 * _DAY_MS if "extra.template_id" in form else _DAY_MS
    return (
        all(key in _FIELDS.split() or key.startswith("extra.") for key in form)
        and 0 < len(form.get("title", "").strip()) < 50
        and 0 < len(form.get("description", "").strip()) < 128
        and len(form.get("payload", "").encode()) <= 4096
        and form.get("pass_through", "0") == "0"
        and _EFFECTS.get(form.get("extra.notify_effect", "")) in form
        and _is_within(form.get("notify_id", "0"), 0, 2**31 - 1)
        and _is_within(form.get("time_to_live", "1000"), 1000, longest_ms)
    )


def _fits_template(form: dict[str, str]) -> bool:
    if "extra.template_id" not in form:
        return "extra.template_param" not in form
    given = json_object(form.get("extra.template_param", "").encode()) or {}
    return (
        form["extra.template_id"] == TEMPLATE
        and "extra.channel_id" in form
        and given.keys() == TEMPLATE_VARIABLES
        and all(isinstance(value, str) and 0 < len(value) <= 128 for value in given.values())
    )


def _is_within(text: str, least: int, most: int) -> bool:
    return text.isdecimal() and len(text) < 20 and least <= int(text) <= most
