"""Opens the Redis that [redis] names, or else the embedded one."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from geventpush.settings import Settings
from geventpush.store.embedded import EmbeddedRedis
from geventpush.store.link import Link


@contextmanager
def open_redis(
    settings: Settings, *, as_daemon: bool = False, connections: int = 4
) -> Iterator[tuple[Link, EmbeddedRedis | None]]:
    if settings.redis:
        with closing(Link(settings.redis, connections=connections)) as link:
            yield link, None
    else:
        embedded = EmbeddedRedis(settings.data_dir)
        with embedded.joined(as_daemon=as_daemon), embedded.linked(connections) as link:
            yield link, embedded
