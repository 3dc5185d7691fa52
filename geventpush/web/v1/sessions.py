"""The routes of /v1/session, by which a browser signs in with a key and then uses a cookie."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any
from urllib.parse import quote

from msgspec import Meta, Struct

from geventpush.documents import convert
from geventpush.settings.team import Role
from geventpush.store.sessions import LIFE_S
from geventpush.web.auth import access, roles
from geventpush.web.auth.callers import Caller, Proof
from geventpush.web.problems import RefusalError
from geventpush.web.routing import BODY, Body, Call, Route, route_in
from geventpush.web.v1.schemas import NoQuery

ROUTES: list[Route] = []
route = partial(route_in, ROUTES)

_MAX_BODY_BYTES = 8192


class SignIn(Struct, frozen=True):
    key: Annotated[str, Meta(max_length=4096)]


class Session(Struct):
    """The caller. `may` lists the routes that are open to them, such as `GET /v1/campaigns`.

    `proof` is how they showed who they are. It is `none` if the daemon has no keys.
    """

    name: str
    role: Role
    apps: list[str]
    proof: Proof
    may: list[str]


class SignedOut(Struct):
    signed_out: bool = True


@route("POST", "/session", Body(SignIn, {"key": "0123456789abcdef"}, _MAX_BODY_BYTES))
def sign_in(call: Call[NoQuery]) -> Session:
    """Sign in with a key. The reply sets a cookie, which stands for the key for 12 hours."""
    context, address = call.context, access.client_address(call.request, call.context.directory)
    key = call.parse(lambda raw: convert(raw, SignIn, BODY)).key
    context.failed_sign_ins.check(address)
    if not (caller := context.directory.with_key(key.encode())):
        context.failed_sign_ins.add(address)
        raise RefusalError(401, "That key is not known here. Check it, or ask for a new one.")
    access.check_role(caller, roles.roles_of("GET", "/v1/session"))
    secret = context.sessions(caller.name).open()
    _set_cookie(call, f"{quote(caller.name)}.{secret}", LIFE_S)
    return _describe(call, replace(caller, proof="session"))


@route("GET", "/session")
def read_session(call: Call[NoQuery]) -> Session:
    """Say who the caller is, and what they may do."""
    return _describe(call, call.caller)


@route("DELETE", "/session")
def sign_out(call: Call[NoQuery]) -> SignedOut:
    """End the cookie's session, on every daemon."""
    if cookie := access.read_cookie(call.request, call.context.directory):
        call.context.sessions(cookie.name).close(cookie.secret)
    _set_cookie(call, "", 0)
    return SignedOut()


def _describe(call: Call[Any], caller: Caller) -> Session:
    apps = list(call.context.directory.settings_of(caller).apps)
    may = [row for row, allowed in roles.ACCESS.items() if caller.role in allowed]
    return Session(caller.name, caller.role, apps, caller.proof, may)


def _set_cookie(call: Call[Any], value: str, seconds: int) -> None:
    # The port speaks plain HTTP, so only these headers tell of a proxy's TLS.
    signs = (call.request.get_header(name, default="") for name in ("Origin", "X-Forwarded-Proto"))
    secure = "; Secure" if any(sign.lower().startswith("https") for sign in signs) else ""
    flags = f"Max-Age={seconds}; Path=/; HttpOnly; SameSite=Strict{secure}"
    call.response.append_header("Set-Cookie", f"{access.COOKIE}={value}; {flags}")
