"""URLs as hosts hand them out, against real servers with real TLS."""

import json
from contextlib import closing
from urllib.parse import quote

import pytest

from geventpush.errors import GeventpushError, InputError
from geventpush.sandbox.keyring import Keyring
from geventpush.settings import Settings
from geventpush.sql.connecting import open_database
from geventpush.store.link import Link
from tests.support.servers import PASSWORD, RedisServer

LOGIN = f"push:{quote(PASSWORD, safe='')}"
UNESCAPED = ["Xq@Zk", "Xq/Zk", "Xq#Zk", "Xq?Zk", "Xq:Zk", "12/Zk", "Xq?Zk=Wv", "Xq[Zk]", "Xq ä€Zk"]
UNCLEAR = ["Xq@Zk/Wv", "Xq@Zk?Wv", "Xq@Zk?Wv=Jy", "12/Xq?Zk=Wv", "Xq%00Zk"]
_IS_ENCRYPTED = {
    "mysql": "SHOW SESSION STATUS LIKE 'Ssl_cipher'",
    "postgresql": "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()",
}


def load(folder, section, **keys):
    lines = "".join(f"{key} = {json.dumps(value, default=str)}\n" for key, value in keys.items())
    (folder / "s.toml").write_text(f"[{section}]\n{lines}[apps.shop.fcm]")
    return Settings(folder / "s.toml")


@pytest.fixture
def connect(tmp_path):
    """Whether the connection is encrypted, or the last cell of what `sql` gives."""

    def ask(url, sql=None, **keys):
        settings = load(tmp_path, "databases.main", url=url, **keys)
        with closing(open_database(settings, "main")) as database:
            cell = database.execute(sql or _IS_ENCRYPTED[database.dialect], ()).rows[0][-1]
            return cell if sql else bool(cell)

    return ask


@pytest.fixture(params=["mysql", "postgresql"])
def secure(request, databases):
    return databases(request.param)


def url_of(server, options=""):
    return f"{server.dialect}://{LOGIN}@127.0.0.1:{server.port}/shop?{options}"


def misnamed(server, options):
    """A URL that leads to the server by a name that is not in its certificate."""
    other = "host=127.1" if server.dialect == "mysql" else "host=other&hostaddr=127.0.0.1"
    return url_of(server, f"{options}&{other}")


def test_the_forms_of_a_mysql_url(databases, connect):
    server = databases("mariadb")
    place, socket = f"127.0.0.1:{server.port}/shop", f"{server.folder}/socket"
    for url in [
        f"mysql://{LOGIN}@{place}?reconnect=true",
        f"mysql2://{LOGIN}@{place}?encoding=utf8mb4&pool=5&timeout=5000",
        f"MySQL+mysqldb://{LOGIN}@{place}?charset=utf8mb4&connect_timeout=5&autocommit=false",
        f"mysql://{LOGIN}@{place}?connection_limit=5&pool_timeout=2&ssl-mode=PREFERRED",
        f"mysql://{LOGIN}@{place}?serverVersion=8.0.32&charset=utf8mb4,utf8&parseTime=true&loc=UTC",
        f"jdbc:mysql://{place}?useSSL=false&verifyServerCertificate=false&serverTimezone=UTC"
        f"&user=push&password={PASSWORD}",
        f"mysql+pymysql://root@/shop?unix_socket={socket}",
        f"mysql://root@localhost/shop?socket={socket}",
        f"mysql://root@{quote(socket, safe='')}/shop",
        f"mysql://root@/{socket}/shop",
    ]:
        assert connect(url, "SELECT database()") == "shop", url


def test_the_forms_of_a_postgresql_url(databases, connect):
    server = databases("postgresql")
    port, folder = server.port, server.folder
    place = f"127.0.0.1:{port}/shop"
    for url in [
        f"postgres://{LOGIN}@{place}?pgbouncer=true&connection_limit=1&supa=base-pooler.x",
        f"postgis://{LOGIN}@{place}?serverVersion=16&charset=utf8&sslmode=disable",
        f"postgresql://{LOGIN}@{place}?application_name=a@b&options=-c%20work_mem%3D8MB",
        f"jdbc:postgresql://{place}?user=push&password={PASSWORD}&prepareThreshold=0",
        f"postgresql://{LOGIN}@{quote(str(folder), safe='')}:{port}/shop",
        f"postgresql://{LOGIN}@/shop?host={folder}&port={port}&sslmode=require",
        f"postgresql://{LOGIN}@localhost:{port}/shop?host={folder}",
        f"postgresql+pg8000://{LOGIN}@/shop?unix_sock={folder}/.s.PGSQL.{port}",
        f"postgresql://{LOGIN}@127.0.0.1:1,{place}?target_session_attrs=read-write",
        f"postgresql://{LOGIN}@/shop?host=127.0.0.1:1&host=127.0.0.1:{port}",
    ]:
        assert connect(url, "SELECT current_database()") == "shop", url
    server.execute('CREATE SCHEMA IF NOT EXISTS "Shop"')
    for option in ("schema=Shop", 'currentSchema="Shop",public'):
        assert connect(url_of(server, option), "SELECT current_schema()") == "Shop"


def test_tls_that_is_asked_for_is_verified(secure, connect, keys, tmp_path, monkeypatch):
    asking = ["sslmode=require", "ssl-mode=REQUIRED", "sslaccept=strict", "ssl=true"]
    asking += ['ssl={"rejectUnauthorized":true}', "sslMode=VERIFY_IDENTITY", "sslmode=verify-ca"]
    for option in asking:
        with pytest.raises(GeventpushError, match=r"certificate verify failed.*`ca_file`"):
            connect(url_of(secure, option))
        assert connect(url_of(secure, option), ca_file=keys.ca_file), option
    ca = keys.ca_file
    for option in ["", f"ssl_ca={ca}", f"sslrootcert={ca}", f"sslcert={ca}&sslaccept=strict"]:
        assert connect(url_of(secure, option)), option
    assert not connect(url_of(secure, "ssl-mode=DISABLED"))
    (tmp_path / "other").mkdir()
    with pytest.raises(GeventpushError, match="certificate verify failed"):
        connect(url_of(secure), ca_file=Keyring(tmp_path / "other").ca_file)
    monkeypatch.setenv("SSL_CERT_FILE", str(ca))  # as if a public CA had signed it
    assert connect(url_of(secure, "sslmode=require"))
    with pytest.raises(GeventpushError, match="verify-ca"):
        connect(misnamed(secure, "sslmode=verify-ca"))


def test_the_name_is_checked_unless_the_mode_is_verify_ca(secure, connect, keys):
    with pytest.raises(GeventpushError, match="sslmode=verify-ca"):
        connect(misnamed(secure, "sslmode=require"), ca_file=keys.ca_file)
    assert connect(misnamed(secure, "sslmode=verify-ca"), ca_file=keys.ca_file)
    as_its_driver_has_it = {
        "postgresql": f"sslmode=require&sslrootcert={keys.ca_file}",
        "mysql": f"ssl_ca={keys.ca_file}&ssl_check_hostname=false",
    }
    assert connect(misnamed(secure, as_its_driver_has_it[secure.dialect]))


def test_a_server_without_tls_is_not_used_in_the_clear(databases, connect):
    with pytest.raises(GeventpushError, match="Turn TLS on"):
        connect(url_of(databases("mariadb"), "ssl-mode=REQUIRED"))


@pytest.mark.parametrize("dialect", ["mysql", "postgresql"])
def test_an_option_that_cannot_work_is_named(connect, dialect):
    for option in [
        *("colour=red", "sslmod=require", "sslmode=no-verify", "tls=skip-verify", "ssl=maybe"),
        *("sslaccept=accept_invalid_certs", 'ssl={"rejectUnauthorized":false}', "cursorclass=x"),
        *("ssl_verify_cert=false&ssl=true", "ssl_ca=/nowhere.pem", "serverTimezone=Asia/Tokyo"),
        *(["charset=klingon", "port=x", "port=65536", "schema=a"] if dialect == "mysql" else []),
    ]:
        with pytest.raises(InputError, match=f"`{option.partition('=')[0]}`"):
            connect(f"{dialect}://push@127.0.0.1:1/shop?{option}")


def test_an_unescaped_password_works_or_stays_unsaid(database_server, connect):
    server, is_mysql = database_server, database_server.dialect == "mysql"
    server.execute("DROP USER IF EXISTS plain", "CREATE USER plain")
    for password in UNESCAPED:
        server.execute(
            f"ALTER USER plain {'IDENTIFIED BY' if is_mysql else 'PASSWORD'} '{password}'"
        )
        url = f"{server.dialect}://plain:{password}@127.0.0.1:{server.port}"
        assert connect(url if is_mysql else f"{url}/shop", "SELECT 1") == 1, password
    for password in UNCLEAR:
        with pytest.raises(InputError, match=r"^`databases\.main\.url` must look like [^XZ]*$"):
            connect(f"{server.dialect}://plain:{password}@127.0.0.1:{server.port}/shop")


def ping(folder, url, **keys):
    with closing(Link(load(folder, "redis", url=url, **keys).redis)) as link:
        return link.call(lambda client: client.client_info()["db"])


def test_the_forms_of_a_redis_url(redis_server, tmp_path):
    place = f"127.0.0.1:{redis_server.port}"
    for rest in ["/1?family=0", "/1#a", "?db=1&ssl=false", "/1?socket_timeout=3&client_name=a@b"]:
        assert ping(tmp_path, f"redis://{place}{rest}") == 1
    for option in ["colour=red", "socket_timeout=x", "ssl_ciphers=a", "encoding=x", "retry=3"]:
        with pytest.raises(InputError, match=f"`{option.partition('=')[0]}`"):
            ping(tmp_path, f"redis://{place}?{option}")
    for password in UNESCAPED:
        redis_server.client.config_set("requirepass", password)
        assert ping(tmp_path, f"valkey://default:{password}@{place}/2") == 2
    for password in UNCLEAR:
        with pytest.raises(InputError, match=r"^`redis\.url` must look like [^XZ]*$"):
            ping(tmp_path, f"redis://:{password}@{place}")


def test_redis_tls_is_verified_whatever_the_url_says(site, keys, tmp_path, monkeypatch):
    class TlsRedis(RedisServer):
        def listening(self):
            files = ["--tls-cert-file", keys.server_file, "--tls-key-file", keys.server_file]
            return ["--port", "0", "--tls-port", str(self.port), "--tls-auth-clients", "no", *files]

    monkeypatch.setattr("geventpush.store.link._COMMAND_PATIENCE_S", 0)
    server = TlsRedis()
    server.client = server.connect(ssl=True, ssl_ca_certs=keys.ca_file)
    with server:
        place = f"127.0.0.1:{server.port}/1"
        for url in [f"valkeys://{place}", f"redis://{place}?ssl=true"]:
            assert ping(tmp_path, url, ca_file=keys.ca_file) == 1
        assert ping(tmp_path, f"rediss://{place}?ssl_ca_certs={keys.ca_file}") == 1
        lax = f"rediss://{place}?ssl_cert_reqs=none"
        for url in [lax, f"redis://{place}?tls=true", f"redis://{place}?ssl_cert_reqs=required"]:
            with pytest.raises(GeventpushError, match=r"`redis\.ca_file`.*`ssl_cert_reqs`"):
                ping(tmp_path, url)
        site.use_redis(f'url = "{lax}"\nca_file = "{keys.ca_file}"\n')
        check = site.cli("check")
        assert (check.code, "`ssl_cert_reqs` of `redis.url` has no effect" in check.out) == (
            0,
            True,
        )
