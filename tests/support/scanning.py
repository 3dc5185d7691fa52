"""Searches all that Redis holds."""

import msgspec


def keys_holding(site, secrets):
    """The keys that have one of those words or numbers, in any letter case or packed."""
    client = site.redis.client
    read = {
        b"string": lambda key: [client.get(key)],
        b"list": lambda key: client.lrange(key, 0, -1),
        b"set": client.smembers,
        b"zset": lambda key: client.zrange(key, 0, -1),
        b"hash": lambda key: [part for item in client.hgetall(key).items() for part in item],
        b"stream": lambda key: [v for _, entry in client.xrange(key) for v in entry.values()],
        b"none": lambda key: [],
    }
    needles = [str(each).lower().encode() for each in secrets]
    packed = [msgspec.msgpack.encode(each) for each in secrets if isinstance(each, int)]
    stored = {key: b"\n".join([key, *read[client.type(key)](key)]) for key in client.keys("*")}
    return {
        key.decode().removeprefix("geventpush:{shop}:")
        for key, content in stored.items()
        if any(each in content.lower() for each in needles)
        or any(each in content for each in packed)
    }
