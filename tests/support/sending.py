from datetime import timedelta

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import pkcs12

from geventpush.model.campaign import parse_campaign
from geventpush.model.devices import Devices
from geventpush.pipeline.render import Renderer
from geventpush.providers.keys import private_pem
from tests.support.audiences import token_of


def message_of(**fields):
    return parse_campaign({"id": "x", "audience": {"devices": []}, "message": fields}, "").message


def tokens_for(provider, count, start=0):
    return [token_of(number, provider.name) for number in range(start, start + count)]


def send(provider, tokens=None, may_send=lambda: True, **fields):
    message = message_of(**(fields or {"title": "Hi", "body": "There"}))
    devices = Devices([], tokens=tokens or tokens_for(provider, 1))
    return provider.send(Renderer(message, type(provider)).render(devices, "sale").batch, may_send)


def on_requests(answers):
    """A sandbox script from request numbers, which start at 1, to what happens to them."""
    seen = []

    def script(push):
        seen.append(push)
        return answers(len(seen)) if callable(answers) else answers.get(len(seen))

    script.seen = seen
    return script


def certificate_settings(sandbox, path, *, days=365, password=None, keys=None):
    """Writes an APNs certificate, and returns the sandbox's settings with it for the .p8 key."""
    key, certificate = (keys or sandbox.keys).issue("Apple Push Services", timedelta(days=days))
    if path.suffix == ".pem":
        pem = certificate.public_bytes(serialization.Encoding.PEM)
        path.write_bytes(b"Bag Attributes\n    friendlyName: push\n" + pem + private_pem(key))
    else:
        # As Keychain Access exports it.
        old = serialization.PrivateFormat.PKCS12.encryption_builder()
        old = old.key_cert_algorithm(pkcs12.PBES.PBESv1SHA1And3KeyTripleDESCBC)
        locked = old.build(password.encode()) if password else serialization.NoEncryption()
        path.write_bytes(
            pkcs12.serialize_key_and_certificates(b"push", key, certificate, None, locked)
        )
    lines = f'cert_file = "{path}"' + (f'\ncert_password = "{password}"' if password else "")
    return sandbox.settings().replace(f'key_file = "{sandbox.keys.apns_key_file}"', lines)
