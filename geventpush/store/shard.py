"""One app's part of Redis: its keys, its scripts and its stored format."""

import hashlib
import re
import secrets
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any, NamedTuple, TypeVar

import msgspec
from redis import exceptions

from geventpush.errors import InputError
from geventpush.model.features import FEATURES
from geventpush.store.keys import FORMAT, GATED_FORMAT, RedisKeys
from geventpush.store.link import Link

T = TypeVar("T")

_keys = lru_cache(256)(RedisKeys)


def new_token() -> str:
    """Return a random id for one call of a script, by which the script recognises a replay."""
    return secrets.token_hex(8)


class _Script(NamedTuple):
    source: str
    """The script, preceded by the libraries that it uses."""
    sha: str
    key_names: list[str]


@cache
def _load_script(name: str) -> _Script:
    """Join a script to its libraries, and declare each `key.NAME` that any of them mentions."""

    def read(file: str) -> str:
        return (files(__package__) / "lua" / f"{file}.lua").read_text(encoding="utf-8")

    shebang, _, body = read(name).partition("\n")
    libraries = ["basics", *"".join(re.findall(r"^-- Uses:(.*)", body, re.MULTILINE)).split()]
    source = "\n".join([*(read(f"lib_{library}") for library in libraries), body])
    names = sorted({"absent", *re.findall(r"\bkey\.([a-z_]+)", source)})
    table = ", ".join(f"{key} = KEYS[{number}]" for number, key in enumerate(names, 1))
    header = f"local key, more_keys = {{{table}}}, {{unpack(KEYS, {len(names) + 1})}}"
    source = f"{shebang}\n{header}\n{source}"
    return _Script(source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest(), names)


def load_scripts() -> None:
    """Read all scripts now. A daemon does so at its start, before it can run out of files."""
    for file in (files(__package__) / "lua").iterdir():
        if not file.name.startswith("lib_"):
            _load_script(file.name.removesuffix(".lua"))


def _pipelined(client: Any, commands: Sequence[Sequence[Any]]) -> list[Any]:
    pipeline = client.pipeline(transaction=False)
    for method, *args in commands:
        getattr(pipeline, method)(*args)
    # redis-py would put the command before the error's code, by which `Link` knows a passing one.
    replies = list(pipeline.execute(raise_on_error=False))
    for reply in replies:
        if isinstance(reply, Exception):
            raise reply
    return replies


class Shard:
    def __init__(self, link: Link, app: str) -> None:
        self.link = link.of_app(app)
        self.app = app
        self.keys = RedisKeys(app)

    def keys_of(self, run: str = "", provider: str = "") -> RedisKeys:
        return _keys(self.app, run, provider)

    def script(
        self,
        name: str,
        args: dict[str, Any],
        *,
        blobs: Sequence[bytes | str] = (),
        more_keys: Sequence[str | bytes] = (),
    ) -> Any:
        """Run lua/NAME.lua on the keys of `args["run"]` and `args["provider"]`, if it has them."""

        def send(client: Any, call: tuple[Any, ...]) -> Any:
            return client.execute_command(*call, *blobs)

        return self._evaluate(name, args, more_keys, send)

    def script_for_each(self, name: str, args: dict[str, Any], blobs: Sequence[bytes]) -> list[Any]:
        """Run the script once for each blob, all in one round trip."""

        def send(client: Any, call: tuple[Any, ...]) -> list[Any]:
            return _pipelined(client, [("execute_command", *call, blob) for blob in blobs])

        return self._evaluate(name, args, (), send)

    def _evaluate(
        self,
        name: str,
        args: dict[str, Any],
        more_keys: Sequence[str | bytes],
        send: Callable[[Any, tuple[Any, ...]], T],
    ) -> T:
        """Return `send(client, call)`, where `call` is the script's command without its blobs."""
        script = _load_script(name)
        keys = self.keys_of(args.get("run", ""), args.get("provider", ""))
        names = [*(getattr(keys, key) for key in script.key_names), *more_keys]
        given = {field: value for field, value in args.items() if value is not None}
        arguments = (len(names), *names, msgspec.json.encode(given))

        def run(client: Any) -> T:
            try:
                return send(client, ("EVALSHA", script.sha, *arguments))
            except exceptions.NoScriptError:
                # EVAL caches the script too. SCRIPT LOAD fails while any shard is down.
                return send(client, ("EVAL", script.source, *arguments))

        return self.link.call(run)

    def command(self, method: str, *args: Any, **options: Any) -> Any:
        """Call the method of that name on redis-py's client."""
        return self.link.call(lambda client: getattr(client, method)(*args, **options))

    def pipeline(self, commands: Sequence[Sequence[Any]]) -> list[Any]:
        """Run (method, *arguments) tuples in one round trip. They are not a transaction."""
        return self.link.call(lambda client: _pipelined(client, commands))

    def info(self, section: str) -> dict[str, Any]:
        """Return a section of INFO from the app's server, or {} where an ACL forbids it."""

        def ask(_client: Any) -> dict[str, Any]:
            try:
                return dict(self.link.topology.server_of(self.keys.meta).info(section))
            except exceptions.NoPermissionError:
                return {}

        return self.link.call(ask)

    def address(self) -> str:
        """Return the address of the server that holds the app."""
        return self.link.call(lambda _: self.link.topology.address_of(self.keys.meta))

    def check_format(self) -> None:
        """Raise InputError if a later release has stored what this one would misread."""
        stored, needs = self.pipeline(
            [("hget", self.keys.meta, "format"), ("smembers", self.keys.needs)]
        )
        if stored not in (None, b"%d" % FORMAT, b"%d" % GATED_FORMAT):
            lack = f"in format {stored.decode(errors='replace')}"
        elif unknown := {need.decode() for need in needs}.difference(FEATURES):
            lack = f"with the feature `{min(unknown)}`"
        else:
            return
        raise InputError(
            f"Redis holds the app `{self.app}` {lack}, which this geventpush cannot read."
            " Upgrade geventpush, or use another Redis."
        )

    def now_ms(self) -> int:
        return int(self.script("now", {}))

    def epoch(self) -> str:
        """Return a random id of the app's data, which changes if Redis comes back empty."""
        commands = [
            ("hsetnx", self.keys.meta, "epoch", new_token()),
            ("hget", self.keys.meta, "epoch"),
        ]
        return str(self.pipeline(commands)[1].decode())

    def share_credential(self, name: str, stale: str | None, fresh: str) -> str:
        """Store `fresh`, unless another daemon has replaced `stale`. Return the one to use."""
        args = {"stale": stale, "fresh": fresh}
        stored: bytes = self.script("share", args, more_keys=[self.keys.credential(name)])
        return stored.decode()
