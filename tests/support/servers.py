"""Redis and the databases, each started on a free loopback port with its own files."""

import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

import redis
import sqlalchemy
from redis.backoff import NoBackoff
from redis.retry import Retry

from geventpush.settings.redis import RedisSettings
from geventpush.store.link import Link
from tests.support.waiting import eventually

PASSWORD = "s3cr@t/pass%word"


class MissingServerError(Exception):
    pass


def free_port(following=0):
    """With so many more free after it."""
    while True:
        with ExitStack() as probes, suppress(OSError, OverflowError):
            port = probes.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for later in range(port + 1, port + 1 + following):
                probes.enter_context(socket.create_server(("127.0.0.1", later)))
            return port


def find_program(*names):
    folders = [
        os.environ["PATH"],
        "/usr/sbin",
        *map(str, Path("/usr/lib/postgresql").glob("*/bin")),
    ]
    for name in names:
        if found := shutil.which(name, path=os.pathsep.join(folders)):
            return found
    raise MissingServerError(f"{names[0]} is not installed")


@cache
def find_mysqld():
    """MySQL's own server. MariaDB installs a `mysqld` too, which may come first on the PATH."""
    folders = [*os.get_exec_path(), "/usr/sbin"]
    on_path = [shutil.which("mysqld", path=folder) for folder in folders]
    for program in filter(None, [os.environ.get("TEST_MYSQLD"), *on_path]):
        if b"MariaDB" not in subprocess.check_output([program, "--version"], timeout=60):
            return os.path.realpath(program)
    raise MissingServerError("MySQL's own mysqld is neither on the PATH nor in TEST_MYSQLD")


class Server:
    stop_signal = signal.SIGTERM
    last_signal = signal.SIGKILL
    """Ends it for good. Its files are deleted next, so a clean stop would only cost time."""
    user = None
    env = None

    def __init__(self):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="geventpush-test-"))
        self.process = None
        if self.user:
            shutil.chown(self.folder, self.user)

    def __enter__(self):
        try:
            self.prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop(self.last_signal)
        shutil.rmtree(self.folder, ignore_errors=True)

    def prepare(self):
        pass

    def run(self, command):
        with (self.folder / "server.log").open("ab") as log:
            return subprocess.Popen(
                command, stdout=log, stderr=log, user=self.user, cwd=self.folder, env=self.env
            )

    def log(self):
        return (self.folder / "server.log").read_text()

    def start(self):
        self.process = self.run(self.command())
        eventually(self.is_ready, explain=self.log)

    def stop(self, how=None):
        if self.process and self.process.poll() is None:
            self.process.send_signal(how or self.stop_signal)
            self.process.wait(60)


class RedisServer(Server):
    def __init__(self, *options, program=None):
        super().__init__()
        self.options, self.program = options, program or os.environ.get("TEST_REDIS_SERVER")
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = RedisServer.connect(self)

    def connect(self, **more):
        return redis.Redis("127.0.0.1", self.port, retry=Retry(NoBackoff(), 0), protocol=2, **more)

    def find(self):
        return find_program(*[self.program] if self.program else ["redis-server", "valkey-server"])

    def listening(self):
        return ["--port", str(self.port)]

    def command(self):
        basics = ["--bind", "127.0.0.1", *self.listening(), "--save", ""]
        return [self.find(), *basics, "--appendonly", "yes", *self.options]

    def link(self):
        return Link(RedisSettings(self.url))

    def is_ready(self):
        with suppress(redis.RedisError):
            return self.client.ping()


class Tinyproxy(Server):
    """An HTTP proxy that wants a password, and leads only to loopback."""

    password = "s3cret-word"

    def prepare(self):
        self.url = f"http://push@127.0.0.1:{self.port}"
        (self.folder / "hosts").write_text("^127\\.0\\.0\\.1$\n")
        (self.folder / "proxy.conf").write_text(
            f"Port {self.port}\nListen 127.0.0.1\nBasicAuth push {self.password}\n"
            'LogLevel Connect\nMaxClients 200\nFilter "hosts"\nFilterDefaultDeny Yes\n'
        )

    def command(self):
        return [find_program("tinyproxy"), "-d", "-c", "proxy.conf"]

    def is_ready(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True

    def connections_to(self, port):
        return len(re.findall(rf"CONNECT 127.0.0.1:{port}\b", self.log()))


class SqlServer(Server):
    """`url` is what a user would write, and `engine` is the test's own way in."""

    def __init__(self, keys=None):
        """With `keys` it offers TLS, with a certificate for 127.0.0.1 from their CA."""
        super().__init__()
        self.engine = None
        self.certificate = keys and self.folder / "server.pem"
        if keys:
            self.certificate.touch(0o600)
            self.certificate.write_bytes(keys.server_file.read_bytes())
            shutil.chown(self.certificate, self.user or os.geteuid())

    def is_ready(self):
        with suppress(sqlalchemy.exc.OperationalError), self.engine.connect():
            return True

    def execute(self, *statements):
        with self.engine.connect() as connection:
            for statement in statements:
                result = connection.execute(sqlalchemy.text(statement))
            return result.fetchall() if result.returns_rows else None

    def make_engine(self, url, **options):
        """It keeps its connections, since a new one costs the server far more than a query."""
        return sqlalchemy.create_engine(
            url, pool_pre_ping=True, isolation_level="AUTOCOMMIT", **options
        )

    def stop(self, how=None):
        if self.engine:
            self.engine.dispose()
        super().stop(how)

    def settings(self, port=None):
        url = f"{self.dialect}://push@127.0.0.1:{port or self.port}/shop"
        return f'[databases.main]\nurl = "{url}"\npassword = "{PASSWORD}"\n'


class MariaDb(SqlServer):
    dialect = "mysql"
    tuning = ("--innodb-log-file-size=16M",)

    def find(self):
        return find_program("mariadbd")

    def options(self):
        as_root = ["--user=root"] if os.geteuid() == 0 else []
        # A server that starts deletes the temporary tables of any other in its tmpdir.
        folders = [f"--datadir={self.folder}/data", f"--tmpdir={self.folder}"]
        quick = [*self.tuning, "--innodb-flush-log-at-trx-commit=0"]
        return ["--no-defaults", *folders, *quick, *as_root]

    def install_command(self):
        rest = ["--skip-test-db", "--auth-root-authentication-method=normal"]
        return [find_program("mariadb-install-db"), *self.options(), *rest]

    def prepare(self):
        assert self.run(self.install_command()).wait(120) == 0, self.log()
        (self.folder / "init.sql").write_text(
            "CREATE DATABASE IF NOT EXISTS shop CHARACTER SET utf8mb4;\n"
            f"CREATE USER IF NOT EXISTS push IDENTIFIED BY '{PASSWORD}';\n"
            "GRANT ALL ON shop.* TO push;\n"
        )
        self.engine = self.make_engine(
            f"mysql+pymysql://root@127.0.0.1:{self.port}/shop?ssl_disabled=true"
        )

    def command(self):
        tls = [f"--ssl-cert={self.certificate}", f"--ssl-key={self.certificate}"]
        return [
            self.find(),
            *self.options(),
            "--bind-address=127.0.0.1",
            f"--port={self.port}",
            f"--socket={self.folder}/socket",
            f"--init-file={self.folder}/init.sql",
            *(tls if self.certificate else []),
        ]

    def sessions(self, *, busy=False):
        only = "AND command = 'Query'" if busy else ""
        return self.execute(
            f"SELECT id FROM information_schema.processlist WHERE user = 'push' {only}"
        )

    def kill_sessions(self):
        for (session,) in self.sessions():
            with suppress(sqlalchemy.exc.OperationalError):  # it may end by itself first
                self.execute(f"KILL {session}")


class MySql(MariaDb):
    tuning = (
        "--innodb-redo-log-capacity=16M",
        "--innodb-doublewrite=OFF",
        "--innodb-flush-method=nosync",
        "--performance-schema=OFF",
        "--skip-log-bin",
        "--loose-mysqlx=OFF",
    )

    def find(self):
        return find_mysqld()

    def install_command(self):
        return [self.find(), *self.options(), "--initialize-insecure"]


class PostgreSql(SqlServer):
    dialect = "postgresql"
    stop_signal = last_signal = signal.SIGINT  # A kill would leave its shared memory behind.
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root

    def prepare(self):
        initdb = [
            find_program("initdb"),
            "-D",
            "data",
            "-U",
            "admin",
            "-E",
            "UTF8",
            "--locale=C",
            "-N",
        ]
        assert self.run([*initdb, "-A", "trust"]).wait(120) == 0, self.log()
        (self.folder / "data/pg_hba.conf").write_text(
            "host all admin 127.0.0.1/32 trust\n"
            "host all all 127.0.0.1/32 scram-sha-256\n"
            "local all push scram-sha-256\n"
        )
        if pem := self.certificate:
            tls = f"ssl = on\nssl_cert_file = '{pem}'\nssl_key_file = '{pem}'\n"
            (self.folder / "data/postgresql.auto.conf").write_text(tls)
        self.engine = self._connect_to("postgres")
        self.start()
        self.execute("CREATE DATABASE shop", f"CREATE USER push SUPERUSER PASSWORD '{PASSWORD}'")
        self.stop()
        self.engine = self._connect_to("shop")

    def _connect_to(self, name):
        url = f"postgresql+psycopg://admin@127.0.0.1:{self.port}/{name}?sslmode=disable"
        # A prepared statement would outlive its table, which the next test makes anew.
        return self.make_engine(url, connect_args={"prepare_threshold": None})

    def command(self):
        return [
            find_program("postgres"),
            "-D",
            "data",
            "-h",
            "127.0.0.1",
            "-p",
            str(self.port),
            "-k",
            self.folder,
            "-F",
        ]

    def sessions(self, *, busy=False):
        only = "AND state = 'active'" if busy else ""
        return self.execute(f"SELECT pid FROM pg_stat_activity WHERE usename = 'push' {only}")

    def kill_sessions(self):
        self.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'push'"
        )


class SqliteFile(SqlServer):
    """No server, but it answers to the same calls."""

    dialect = "sqlite"

    def start(self):
        self.engine = self.make_engine(f"sqlite:///{self.folder}/shop.db")
        self.execute("PRAGMA user_version = 1")

    def make_engine(self, url):
        return sqlalchemy.create_engine(
            url, poolclass=sqlalchemy.NullPool, isolation_level="AUTOCOMMIT"
        )

    def settings(self, port=None):
        return f'[databases.main]\nurl = "sqlite:///{self.folder}/shop.db"\n'
