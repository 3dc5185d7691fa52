"""One app's part of Redis: its keys, its scripts and its stored format."""

import re
import secrets
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

import msgspec

from geventpush.errors import InputError
from geventpush.store.keys import FORMAT, Keys
from geventpush.store.link import Link

_keys = lru_cache(256)(Keys)


def new_token() -> str:
    """Chosen before a script runs, so that a replay can be recognised."""
    return secrets.token_hex(8)


@cache
def _load_script(name: str) -> tuple[str, list[str]]:
    """Its source with the libraries that it names, and the keys that it mentions, in order."""

    def read(file: str) -> str:
        return (files(__package__) / "lua" / f"{file}.lua").read_text(encoding="utf-8")

    shebang, _, body = read(name).partition("\n")
    libraries = ["basics", *re.findall(r"^-- Uses: (\w+)$", body, re.MULTILINE)]
    source = "\n".join([*(read(f"lib_{library}") for library in libraries), body])
    names = sorted(set(re.findall(r"\bkey\.([a-z_]+)", source)))
    table = ", ".join(f"{key} = KEYS[{number}]" for number, key in enumerate(names, 1))
    header = f"local key, more_keys = {{{table}}}, {{unpack(KEYS, {len(names) + 1})}}"
    return f"{shebang}\n{header}\n{source}", names


class Shard:
    def __init__(self, link: Link, app: str) -> None:
        self.link = link
        self.client = link.client
        self.app = app
        self.keys = Keys(app)
        self._scripts: dict[str, Any] = {}

    def keys_of(self, run: str = "", provider: str = "") -> Keys:
        return _keys(self.app, run, provider)

    def script(
        self,
        name: str,
        args: dict[str, Any],
        *,
        blobs: Sequence[bytes | str] = (),
        more_keys: Sequence[str] = (),
    ) -> Any:
        """Run lua/NAME.lua on the keys of `args["run"]` and `args["provider"]`, if it has them."""
        source, key_names = _load_script(name)
        if name not in self._scripts:
            self._scripts[name] = self.client.register_script(source)
        keys = self.keys_of(args.get("run", ""), args.get("provider", ""))
        given = {field: value for field, value in args.items() if value is not None}
        return self.link.call(
            self._scripts[name],
            keys=[*(getattr(keys, key) for key in key_names), *more_keys],
            args=[msgspec.json.encode(given), *blobs],
        )

    def pipeline(self, commands: Sequence[Sequence[Any]]) -> list[Any]:
        def execute() -> list[Any]:
            pipeline = self.client.pipeline(transaction=False)
            for method, *args in commands:
                getattr(pipeline, method)(*args)
            return list(pipeline.execute())

        return self.link.call(execute)

    def check_format(self) -> None:
        stored = self.link.call(self.client.hget, self.keys.meta, "format")
        if stored is not None and stored != str(FORMAT).encode():
            raise InputError(
                f"Redis holds the app `{self.app}` in format {stored.decode(errors='replace')}, and"
                f" this geventpush reads format {FORMAT}. Upgrade geventpush, or use another Redis."
            )

    def now_ms(self) -> int:
        seconds, microseconds = self.link.call(self.client.time)
        return int(seconds * 1000 + microseconds // 1000)

    def epoch(self) -> str:
        """Random, and another one after Redis has come back empty."""
        commands = [
            ("hsetnx", self.keys.meta, "epoch", new_token()),
            ("hget", self.keys.meta, "epoch"),
        ]
        return str(self.pipeline(commands)[1].decode())

    def share_credential(self, name: str, stale: str | None, fresh: str) -> str:
        args = {"stale": stale, "fresh": fresh}
        stored: bytes = self.script("share", args, more_keys=[self.keys.credential(name)])
        return stored.decode()
