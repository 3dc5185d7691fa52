"""Opens the Redis that [redis] names, or else the embedded one."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from urllib.parse import quote

from geventpush.settings import Settings
from geventpush.settings.redis import RedisSettings
from geventpush.store.embedded import EmbeddedRedis
from geventpush.store.link import Link


@contextmanager
def open_redis(
    settings: Settings, *, as_daemon: bool = False, connections: int = 4
) -> Iterator[tuple[Link, EmbeddedRedis | None]]:
    with ExitStack() as stack:
        embedded = None
        if settings.redis:
            link = Link(settings.redis, connections=connections)
        else:
            embedded = EmbeddedRedis(settings.data_dir)
            stack.enter_context(embedded.joined(as_daemon=as_daemon))
            private = RedisSettings(f"unix://{quote(str(embedded.socket_path))}")
            link = Link(private, connections=connections)
        stack.callback(link.close)
        yield link, embedded
