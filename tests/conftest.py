from gevent import monkey

monkey.patch_all()

import gc
import os
import sys

# Without cached bytecode, each process that a test starts would compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

from contextlib import ExitStack
from functools import partial
from pathlib import Path

import certifi
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from hypothesis import settings

from geventpush import redaction
from geventpush.clock import clock
from geventpush.sandbox.keyring import Keyring
from tests.support import workers
from tests.support.forking import Forker
from tests.support.servers import (
    MariaDb,
    MissingServerError,
    MySql,
    PostgreSql,
    RedisServer,
    SqliteFile,
)
from tests.support.site import RecordingSandbox, Site

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def skipping_if_missing():
    try:
        return (yield)
    except MissingServerError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


pytest_runtest_setup = pytest.hookimpl(wrapper=True)(skipping_if_missing)
pytest_runtest_call = pytest_runtest_setup


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", "ignore:The RSA key is 1024 bits")  # See `keys`.


def pytest_collection_finish():
    """Spares the garbage collector the modules and tests, which live to the end anyway."""
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)


def pytest_runtestloop(session):
    """As one of `make test`'s workers. Errors in collection are left to pytest's own loop."""
    if session.testsfailed or not (claims := os.environ.pop(workers.CLAIMS, None)):
        return None
    workers.run_shares(session, Path(claims))
    return True


@pytest.fixture(autouse=True)
def _no_outside_settings(monkeypatch):
    monkeypatch.setattr(clock, "_start", None)  # which a command run in this process may set
    monkeypatch.setattr(redaction, "_stand_ins", {})  # which reading any settings adds to
    for name in ["GEVENTPUSH_CONFIG", *os.environ]:
        if name == "GEVENTPUSH_CONFIG" or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session", autouse=True)
def _one_public_ca(tmp_path_factory):
    """Stands in for the system's CAs, which PyMySQL takes 30 ms to load for each connection."""
    end = "-----END CERTIFICATE-----\n"
    file = tmp_path_factory.mktemp("public") / "ca.pem"
    file.write_text(certifi.contents().partition(end)[0] + end)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SSL_CERT_FILE", str(file))
        yield


@pytest.fixture(scope="session")
def keys(tmp_path_factory):
    keyring = Keyring(tmp_path_factory.mktemp("keys"))
    # Every daemon and command checks this key as it loads it: 6 ms, against 45 ms for 2,048 bits.
    keyring.google_key = rsa.generate_private_key(65537, 1024)
    return keyring


@pytest.fixture
def sandbox(keys):
    with RecordingSandbox(keys) as server:
        yield server


@pytest.fixture
def redis_server():
    with RedisServer() as server:
        yield server


@pytest.fixture(scope="session")
def databases(keys):
    """Each kind starts on first use, and serves the whole session. MariaDB offers no TLS."""
    kinds = {
        "sqlite": SqliteFile,
        "mariadb": MariaDb,
        "mysql": partial(MySql, keys),
        "postgresql": partial(PostgreSql, keys),
    }
    started = {}
    with ExitStack() as stack:

        def get(name):
            if name not in started:
                started[name] = stack.enter_context(kinds[name]())
            return started[name]

        yield get


@pytest.fixture(params=["sqlite", "mariadb", "mysql", "postgresql"])
def database(request, databases):
    return databases(request.param)


@pytest.fixture(params=["mariadb", "mysql", "postgresql"])
def database_server(request, databases):
    return databases(request.param)


@pytest.fixture(scope="session", autouse=True)
def _forker():
    with Forker():
        yield


@pytest.fixture
def site(tmp_path, sandbox, redis_server, capsys, monkeypatch):
    with Site(tmp_path, sandbox, redis_server, capsys, monkeypatch) as installed:
        yield installed
