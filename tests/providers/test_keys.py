"""Keys as people and hosts store them, and that no message shows one."""

import base64
import json
import re
import textwrap

import pytest
from cryptography.hazmat.primitives import serialization

from geventpush.errors import GeventpushError, InputError
from geventpush.providers.apns.provider import ApnsOptions
from geventpush.providers.keys import KeyMaterial, private_pem
from geventpush.providers.webpush import vapid
from tests.support.sending import certificate_settings, send


def in_base64(text):
    return base64.b64encode(text.encode()).decode()


def body_of(pem):
    return "".join(pem.splitlines()[1:-1])


OF_ANY_TEXT = {
    "plain": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "literal-newlines": lambda text: text.replace("\n", "\\n"),
    "literal-crlf": lambda text: text.replace("\n", "\\r\\n"),
    "spaces": lambda text: text.replace("\n", " "),
    "one-line": lambda text: text.replace("\n", ""),
    "indented": lambda text: textwrap.indent(f"\n{text}\n", "\t  "),
    "single-quotes": lambda text: f"'{text}'\n",
    "double-quotes": lambda text: f'"{text}"',
    "json-string": json.dumps,
    "json-string-twice": lambda text: json.dumps(json.dumps(text)),
    "php-json": lambda text: json.dumps(text).replace("/", "\\/"),
    "bom": lambda text: f"\ufeff{text}",
    "base64": in_base64,
    "base64-wrapped": lambda text: base64.encodebytes(text.encode()).decode(),
    "base64-url": lambda text: base64.urlsafe_b64encode(text.encode()).decode().rstrip("="),
    "base64-of-literal": lambda text: in_base64(text.replace("\n", "\\n")),
    "base64-of-utf16": lambda text: base64.b64encode(text.encode("utf-16")).decode(),
}
OF_PEM = OF_ANY_TEXT | {
    "body": body_of,
    "body-in-lines": lambda pem: "\\n".join(pem.splitlines()[1:-1]),
    "base64-of-body": lambda pem: in_base64(body_of(pem)),
}
OF_JSON = OF_ANY_TEXT | {
    "doubly-escaped": lambda text: text.replace("\\n", "\\\\n"),
    "real-newlines": lambda text: text.replace("\\n", "\n"),
    "spaces-in-key": lambda text: text.replace("\\n", " "),
}
FILES = {"apns": "key", "fcm": "service_account", "webpush": "vapid_key"}


def with_setting(settings, old, new, value):
    """Replaces the line that sets `old`."""
    line = f"{new} = {json.dumps(value)}"
    changed, count = re.subn(f"(?m)^{old} = .*", lambda _: line, settings)
    assert count
    return changed


def secret_of(sandbox, name):
    keys = sandbox.keys
    files = {"apns": keys.apns_key_file, "fcm": keys.service_account_file}
    return files.get(name, keys.vapid_key_file).read_text()


@pytest.mark.parametrize("spelling", OF_PEM)
def test_every_spelling_of_a_key_is_the_same_key(keys, spelling):
    material = KeyMaterial("key", OF_PEM[spelling](private_pem(keys.apns_key).decode()).encode())
    assert material.private_key().private_numbers() == keys.apns_key.private_numbers()


@pytest.mark.parametrize("spelling", OF_ANY_TEXT)
def test_every_spelling_of_a_bare_vapid_key(keys, spelling):
    number = keys.vapid_key.private_numbers().private_value
    bare = base64.urlsafe_b64encode(number.to_bytes(32)).decode().rstrip("=")
    key = vapid.read_key(KeyMaterial("key", OF_ANY_TEXT[spelling](bare).encode()))
    assert key.private_numbers().private_value == number


@pytest.mark.parametrize("spelling", OF_JSON)
def test_every_spelling_of_a_service_account(provider, sandbox, monkeypatch, spelling):
    monkeypatch.setenv("K", OF_JSON[spelling](secret_of(sandbox, "fcm")))
    settings = sandbox.settings(providers=["fcm"])
    settings = with_setting(settings, "service_account_file", "service_account", "${K}")
    assert send(provider("fcm", settings)) == {}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("is_file", [False, True])
def test_a_host_with_only_variables_sends(provider, sandbox, monkeypatch, tmp_path, name, is_file):
    written = secret_of(sandbox, name).replace("\n", "\\n")
    monkeypatch.setenv("K", written)
    monkeypatch.setenv("CA", in_base64(sandbox.keys.ca_file.read_text()))
    (tmp_path / "key").write_text(written, "utf-8-sig")
    old = f"{FILES[name]}_file"
    new = (old, "key") if is_file else (FILES[name], "${K}")
    settings = with_setting(sandbox.settings(providers=[name]), old, *new)
    sender = provider(name, with_setting(settings, "ca_file", "ca", "${CA}"))
    assert send(sender, [sandbox.token(1, name)]) == {}
    assert sender.check()
    assert sender.credential_file == (str(tmp_path / "key") if is_file else f"`{FILES[name]}`")


@pytest.mark.parametrize("kind", ["p12", "pem", "locked-pem"])
def test_a_certificate_as_a_value(provider, sandbox, tmp_path, kind):
    path = tmp_path / f"a.{kind[-3:]}"
    settings = certificate_settings(sandbox, path, password="sesame")
    content = path.read_bytes()
    if kind == "locked-pem":
        key = serialization.load_pem_private_key(content, None)
        locked = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.BestAvailableEncryption(b"sesame"),
        )
        content = content.replace(private_pem(key), locked)
    value = base64.b64encode(content) if kind == "p12" else content.replace(b"\n", b" ")
    assert send(provider("apns", with_setting(settings, "cert_file", "cert", value.decode()))) == {}
    assert sandbox.pushes[0].has_client_certificate


@pytest.mark.parametrize(
    ("name", "old", "new", "value", "words"),
    [
        ("apns", "key_file", "key", "AuthKey.p8", "its path in `key_file`"),
        ("apns", "key_file", "key", "", "`key` is empty"),
        ("apns", "endpoint", "key", "x", "only one"),
        ("apns", "ca_file", "ca", "ca.pem", "A path goes in `ca_file`"),
        ("apns", "ca_file", "ca", "-----BEGIN CERTIFICATE-----AAAA-----END", "damaged"),
        ("apns", "endpoint", "ca", "x", "not both"),
        ("fcm", "service_account_file", "service_account", "[" * 10**5, "damaged"),
        ("fcm", "service_account_file", "service_account", "\\" * 10**6, "damaged"),
        ("fcm", "service_account_file", "service_account", "x" * 2**21, "over 1 MB"),
        ("webpush", "vapid_key_file", "vapid_key", "A" * 43, "not a private VAPID key"),
    ],
    ids=range(10),
)
def test_a_slip_is_named(provider, sandbox, name, old, new, value, words):
    with pytest.raises(InputError, match=words):
        provider(name, with_setting(sandbox.settings(providers=[name]), old, new, value))


@pytest.mark.parametrize(
    ("name", "setting", "value", "secret"),
    [
        ("apns", "endpoint", "https://:sesame@127.0.0.1:1", "sesame"),
        ("webhook", "url", "https://user:sesame@127.0.0.1:1/push?key=sesame", "sesame"),
        # The user is 127.0.0.1, and the password starts with 1# or 1/.
        ("apns", "endpoint", "https://127.0.0.1:1#rest@localhost", ".1:1"),
        ("webhook", "url", "https://127.0.0.1:1/rest@localhost/push", ".1:1"),
    ],
)
def test_a_password_in_an_address_is_not_shown(provider, sandbox, name, setting, value, secret):
    settings = with_setting(sandbox.settings(providers=[name]), setting, setting, value)
    with pytest.raises(GeventpushError) as error:
        provider(name, settings).check()
    assert secret not in str(error.value)


def test_no_repr_shows_a_key():
    options = ApnsOptions(topic="a", cert="SECRET", cert_password="SECRET")
    assert "SECRET" not in repr([options, KeyMaterial("key", b"SECRET")])
