"""Redis under Sentinel and as a Cluster. Both want TLS, a client certificate and an ACL user."""

import json
from contextlib import ExitStack, suppress

import redis

from tests.support.docs import examples
from tests.support.servers import PASSWORD, RedisServer, free_port
from tests.support.waiting import eventually

SENTINEL_PASSWORD = "w@tch/word"
_NEVER_MS = "600000"
"""No node is found dead until a test has killed one, however busy the machine is."""


class SecureRedis(RedisServer):
    def __init__(self, keys, *options):
        super().__init__(*options)
        self.keys = keys
        self.client = self.connect()

    def connect(self, **more):
        files = {"ssl_ca_certs": self.keys.ca_file, "ssl_certfile": self.keys.server_file}
        return super().connect(ssl=True, **files, **more)

    def listening(self):
        return [
            *("--port", "0", "--tls-port", str(self.port), "--tls-ca-cert-file", self.keys.ca_file),
            *("--tls-cert-file", self.keys.server_file, "--tls-key-file", self.keys.server_file),
            *("--tls-replication", "yes"),
        ]

    def command(self):
        (rule,) = (text for text in examples("scaling.md", "text") if text.startswith("user "))
        user = ["--user", *rule.replace("PASSWORD", PASSWORD).split()[1:]]
        return [*super().command(), "--repl-diskless-sync-delay", "0", *user]

    def wait_until_in_step(self):
        eventually(lambda: self.client.info("replication").get("master_link_status") == "up")


class Sentinel(SecureRedis):
    def __init__(self, keys, primary_port):
        super().__init__(keys)
        self.client = self.connect(password=SENTINEL_PASSWORD)
        (self.folder / "sentinel.conf").write_text(
            f"requirepass {SENTINEL_PASSWORD}\n"
            f"sentinel monitor push 127.0.0.1 {primary_port} 1\n"
            f"sentinel down-after-milliseconds push {_NEVER_MS}\n"
            "sentinel failover-timeout push 5000\n"
        )

    def command(self):
        listening = ["--bind", "127.0.0.1", *self.listening()]
        return [self.find(), "sentinel.conf", "--sentinel", *listening]


class _Group(ExitStack):
    def __init__(self, keys):
        super().__init__()
        self.keys = keys

    def __enter__(self):
        with ExitStack() as unless_started:
            unless_started.push(self)
            self.start()
            unless_started.pop_all()
        return self

    def section(self, **changes):
        """The keys of [redis]. None leaves one out."""
        keys = {
            "username": "push",
            "password": PASSWORD,
            "ca_file": str(self.keys.ca_file),
            "cert_file": str(self.keys.server_file),
            **self.own_keys(),
            **changes,
        }
        return "".join(f"{k} = {json.dumps(v)}\n" for k, v in keys.items() if v is not None)


class SentinelGroup(_Group):
    def start(self):
        self.primary = self.enter_context(SecureRedis(self.keys))
        following = ("--replicaof", "127.0.0.1", str(self.primary.port))
        self.replica = self.enter_context(SecureRedis(self.keys, *following))
        self.replica.wait_until_in_step()
        self.sentinel = self.enter_context(Sentinel(self.keys, self.primary.port))
        eventually(
            lambda: any(
                replica["master-link-status"] == "ok"
                for replica in self.sentinel.client.sentinel_slaves("push")
            )
        )

    def own_keys(self):
        return {
            # Nothing listens on the first.
            "sentinels": ["127.0.0.1:1", f"127.0.0.1:{self.sentinel.port}"],
            "master": "push",
            "sentinel_password": SENTINEL_PASSWORD,
        }

    def notice_deaths(self):
        self.sentinel.client.sentinel_set("push", "down-after-milliseconds", 1000)


class Cluster(_Group):
    def start(self):
        self.shards = [self._add_node() for _ in range(3)]
        for number, node in enumerate(self.shards):
            slots = (16384 * number // 3, 16384 * (number + 1) // 3 - 1)
            node.client.execute_command("CLUSTER ADDSLOTSRANGE", *slots)
            node.client.execute_command("CLUSTER SET-CONFIG-EPOCH", number + 1)
        for number, node in enumerate(self.shards):
            self._introduce(node, self.shards[:number])
        for node in self.shards:
            eventually(lambda node=node: node.client.cluster("info")["cluster_state"] == "ok")
            eventually(lambda node=node: len(node.client.cluster("slots")) == 3)

    def own_keys(self):
        return {"cluster": True, "nodes": [f"127.0.0.1:{node.port}" for node in self.shards]}

    def slot_of(self, app):
        return self.shards[0].client.cluster("keyslot", app)

    def shard_of(self, app):
        """As it was at the start."""
        return self.shards[3 * self.slot_of(app) // 16384]

    def add_replica(self, primary):
        replica = self._add_node()
        self._introduce(replica, self.shards)

        def follow():
            with suppress(redis.ResponseError):  # until they have met
                return replica.client.cluster("replicate", _id_of(primary))

        eventually(follow)
        replica.wait_until_in_step()
        for node in self.shards:
            about = lambda node=node: node.client.cluster("nodes").get(f"127.0.0.1:{replica.port}")  # noqa: E731
            eventually(lambda about=about: "slave" in (about() or {}).get("flags", ""))
        return replica

    def begin_move(self, app, target):
        slot, source = self.slot_of(app), self.shard_of(app)
        target.client.cluster("setslot", slot, "importing", _id_of(source))
        source.client.cluster("setslot", slot, "migrating", _id_of(target))

    def move_keys(self, app, target, most):
        source = self.shard_of(app).client
        if keys := source.cluster("getkeysinslot", self.slot_of(app), most):
            source.migrate("127.0.0.1", target.port, keys, 0, 30_000)
        return keys

    def end_move(self, app, target):
        while self.move_keys(app, target, 100):
            pass
        for node in sorted(self.shards, key=lambda node: node is not target):
            node.client.cluster("setslot", self.slot_of(app), "node", _id_of(target))

    def _add_node(self):
        options = {
            "cluster-enabled": "yes",
            "tls-cluster": "yes",
            "cluster-port": str(bus_port := free_port()),
            "cluster-node-timeout": _NEVER_MS,
            "cluster-require-full-coverage": "no",
            "cluster-replica-validity-factor": "0",
        }
        words = [word for name, value in options.items() for word in (f"--{name}", value)]
        node = self.enter_context(SecureRedis(self.keys, *words))
        node.bus_port = bus_port
        return node

    @staticmethod
    def _introduce(node, others):
        for other in others:
            node.client.cluster("meet", "127.0.0.1", other.port, other.bus_port)


def _id_of(node):
    return node.client.execute_command("CLUSTER MYID")
