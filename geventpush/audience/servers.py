"""MySQL, MariaDB and PostgreSQL, through drivers that cooperate with gevent."""

import math
from collections.abc import Sequence
from typing import Any

import gevent
import sqlalchemy
from sqlalchemy import exc

from geventpush.audience.database import Columns, Database, Reply
from geventpush.errors import GeventpushError, InputError, first_line
from geventpush.settings import DatabaseSettings

_DRIVERS = {"mysql": "mysql+pymysql", "postgresql": "postgresql+psycopg"}
_CONNECT_TIMEOUT_S = 10
_RECYCLE_S = 300

# Too many connections, shutdown, network, lock wait, deadlock, killed, and the client's own errors.
_MYSQL_MAY_PASS = {1040, 1047, 1053, 1152, 1203, 1205, 1213, 1226, 1317, 1927, 4031}
_MYSQL_MAY_PASS |= {*range(1154, 1162), *range(2000, 3000)}
_MYSQL_TIMED_OUT = {1969, 3024}
# Connection, rolled back (a replica's conflict too), resources, lock, shutdown or cancel.
_POSTGRESQL_MAY_PASS = ("08", "25P03", "40", "53", "55P03", "57", "58")


class Server(Database):
    def __init__(self, name: str, dialect: str, settings: DatabaseSettings) -> None:
        super().__init__(name, settings.query_timeout)
        self.dialect = dialect
        url = self._url(settings)
        self._password = url.password
        connect_args: dict[str, Any] = {"connect_timeout": _CONNECT_TIMEOUT_S}
        if dialect == "postgresql":
            connect_args["prepare_threshold"] = None  # which PgBouncer would lose
        else:
            wait = math.ceil(self.timeout) + 1
            connect_args |= {"read_timeout": wait, "write_timeout": wait}
        try:
            self._engine = sqlalchemy.create_engine(
                url, connect_args=connect_args, pool_pre_ping=True, pool_recycle=_RECYCLE_S
            )
        except ImportError:
            raise InputError(
                f"The database `{name}` needs a driver. Install geventpush with its `{dialect}`"
                f" extra; in a checkout that is: pip install '.[{dialect}]'"
            ) from None
        except (exc.ArgumentError, ValueError):
            raise self._bad_url() from None

    def read(self, columns: Sequence[str], rest: str, values: Sequence[object]) -> Columns:
        rows = self.execute(f"SELECT {', '.join(columns)} {rest}", values).rows
        return list(zip(*rows, strict=True)) or [() for _ in columns]

    def close(self) -> None:
        self._engine.dispose()

    def _url(self, settings: DatabaseSettings) -> sqlalchemy.URL:
        try:
            url = sqlalchemy.make_url(settings.url.strip())
        except (exc.ArgumentError, ValueError):
            raise self._bad_url() from None
        if "@" in f"{url.host}{url.database}":  # part of a password, which errors would show
            raise self._bad_url()
        return url.set(drivername=_DRIVERS[self.dialect], password=settings.password)

    def _bad_url(self) -> InputError:
        return InputError(
            f"`databases.{self.name}.url` must look like {self.dialect}://user@host:port/name."
            " A password with special characters is easier to give apart, in `password`."
        )

    def execute(self, sql: str, values: Sequence[object], *, may_write: bool = False) -> Reply:
        # The server's limit stops a slow query, and ours a silent link.
        deadline = gevent.Timeout(self.timeout + 1)
        is_connected = False
        try:
            with deadline, self._engine.connect() as connection:
                is_connected = True
                for statement in self._opening_statements("WRITE" if may_write else "ONLY"):
                    connection.exec_driver_sql(statement)
                result = connection.exec_driver_sql(sql, tuple(values))
                if not may_write:
                    has_warnings = getattr(result.cursor, "warning_count", 0)
                    names, rows = list(result.keys()), result.fetchall()
                    warnings = connection.exec_driver_sql("SHOW WARNINGS") if has_warnings else ()
                    return Reply(names, rows, 0, [warning[2] for warning in warnings])
                connection.commit()
                return Reply([], [], result.rowcount)
        except gevent.Timeout as timeout:
            if timeout is not deadline:
                raise
            raise self.too_slow() from None
        except TypeError:
            if is_connected:
                raise
            raise self._bad_url() from None  # an option that the driver does not know
        except (exc.SQLAlchemyError, OSError) as error:
            raise self._explain(error, is_connected) from None

    def _opening_statements(self, access: str) -> list[str]:
        ms = round(self.timeout * 1000)
        if self.dialect == "postgresql":
            return [f"SET TRANSACTION READ {access}; SET LOCAL statement_timeout = {ms}"]
        is_mariadb = getattr(self._engine.dialect, "is_mariadb", False)
        limit = f"max_statement_time = {ms / 1000}" if is_mariadb else f"max_execution_time = {ms}"
        return [f"SET SESSION {limit}", f"START TRANSACTION READ {access}"]

    def _explain(self, error: Exception, is_connected: bool) -> GeventpushError:
        cause = getattr(error, "orig", None) or error
        code = cause.args[0] if cause.args and isinstance(cause.args[0], int) else None
        words = first_line(cause if code is None else cause.args[-1] or "connection closed")
        if self._password:
            words = words.replace(self._password, "***")
        state = getattr(cause, "sqlstate", None) or ""
        if code in _MYSQL_TIMED_OUT or (state == "57014" and "timeout" in words):
            return self.too_slow()
        may_pass = (
            not is_connected
            or isinstance(error, OSError)
            or getattr(error, "connection_invalidated", False)
            or code in _MYSQL_MAY_PASS
            or (code is None and state.startswith(_POSTGRESQL_MAY_PASS))
        )
        return self.outage(words) if may_pass else self.refusal(words)
