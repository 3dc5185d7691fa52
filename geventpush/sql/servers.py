"""Queries MySQL, MariaDB and PostgreSQL, through drivers that cooperate with gevent."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gevent
import sqlalchemy
from sqlalchemy import exc

from geventpush.errors import GeventpushError, InputError, first_line
from geventpush.settings import DatabaseSettings
from geventpush.sql.database import SCAN_ROWS, Columns, Database, QueryResult
from geventpush.sql.server_transaction import ServerTransaction
from geventpush.sql.server_url import read_url
from geventpush.sql.transaction import Transaction

_DRIVERS = {"mysql": "mysql+pymysql://", "postgresql": "postgresql+psycopg://"}
_CONNECT_TIMEOUT_S = 10
_RECYCLE_S = 300
_MYSQL_BIT = 16
_SET_SEARCH_PATH = "SELECT set_config('search_path', %s, true)"
_BEFORE_WRITES = {
    "mysql": "SET SESSION wait_timeout = {}",
    "postgresql": "SET LOCAL idle_in_transaction_session_timeout = '{}s';"
    " SET CONSTRAINTS ALL IMMEDIATE",
}
"""The server hangs up on a daemon that freezes, which frees its locks. And a constraint refuses the
statement that breaks it, instead of the whole commit."""

# Errors that may pass: too many connections, shutdown, network, lock wait, deadlock, killed, and
# the client's own.
_MYSQL_TRANSIENT = {1040, 1047, 1053, 1152, 1203, 1205, 1213, 1226, 1317, 1927, 4031}
_MYSQL_TRANSIENT |= {*range(1154, 1162), *range(2000, 3000)}
_MYSQL_TIMED_OUT = {1969, 3024}
# SQLSTATEs that may pass: connection, rollback (a replica's conflict too), resources, lock,
# shutdown and cancel.
_POSTGRESQL_TRANSIENT = ("08", "25P03", "40", "53", "55P03", "57", "58")
# Errors about a value: its type, length or characters, a constraint, or a trigger's own error.
_MYSQL_OF_VALUE = {1048, 1062, 1264, 1265, 1292, 1366, 1406, 1451, 1452, 1644, 3819, 4025}
_POSTGRESQL_OF_VALUE = ("22", "23", "54000", "P0001")
_TLS_ADVICE = {
    r"mismatch|does not match host": "Use a host name that is in its certificate, or check only"
    " the CA, with `sslmode=verify-ca` and `ca_file`",
    r"certificate verify failed": "If a private CA signed its certificate, get the CA's from your"
    " host, and name that file in `ca_file`",
    r"(not|n't) support (SSL|it)": "Turn TLS on in the server, or remove `ca_file` and the URL's"
    " `sslmode` or other TLS option",
    r"insecure transport|SSL.* is required": "Add `sslmode=require` to its URL",
}


class ServerDatabase(Database):
    def __init__(
        self, name: str, dialect: str, settings: DatabaseSettings, ca_file: Path | None
    ) -> None:
        super().__init__(name, settings.query_timeout)
        self.dialect = dialect
        self._target = read_url(name, dialect, settings, ca_file)
        connect_args: dict[str, Any] = {"connect_timeout": _CONNECT_TIMEOUT_S}
        if dialect == "postgresql":
            connect_args["prepare_threshold"] = None  # PgBouncer would lose prepared statements.
        else:
            wait = math.ceil(self.timeout) + 1
            connect_args |= {"read_timeout": wait, "write_timeout": wait}
        try:
            self._engine = sqlalchemy.create_engine(
                _DRIVERS[dialect],
                connect_args=self._target.arguments | connect_args,
                pool_pre_ping=True,
                pool_recycle=_RECYCLE_S,
            )
        except ImportError:
            raise InputError(
                f"The database `{name}` needs a driver. Install geventpush with its `{dialect}`"
                f" extra; in a checkout that is: pip install '.[{dialect}]'"
            ) from None
        self._driver: Any = self._engine.dialect.loaded_dbapi

    def read(self, columns: Sequence[str], rest: str, values: Sequence[object]) -> Columns:
        rows = self.execute(f"SELECT {', '.join(columns)} {rest}", values).rows
        return list(zip(*rows, strict=True)) or [() for _ in columns]

    def scan(
        self,
        columns: Sequence[str],
        rest: str,
        values: Sequence[object],
        take: Callable[[Columns], None],
    ) -> None:
        sql = f"SELECT {', '.join(columns)} {rest}"
        with self._transaction("ONLY") as (connection, deadline):
            result = connection.exec_driver_sql(sql, tuple(values), {"stream_results": True})
            unread = getattr(result.cursor, "_result", None)
            try:
                for rows in result.partitions(SCAN_ROWS):
                    deadline.cancel()
                    take(list(zip(*rows, strict=True)))
                    deadline.start()
            except BaseException:
                if unread:  # PyMySQL would read all the rest first, even from a closed connection.
                    unread.unbuffered_active = False
                connection.invalidate()
                raise

    def close(self) -> None:
        self._engine.dispose()

    def execute(
        self, sql: str, values: Sequence[object], *, may_write: bool = False
    ) -> QueryResult:
        with self._transaction("WRITE" if may_write else "ONLY") as (connection, _):
            result = connection.exec_driver_sql(sql, tuple(values))
            if not may_write:
                return self._fetch(connection, result)
            connection.commit()
            return QueryResult([], [], result.rowcount)

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        with self._transaction("WRITE") as (connection, deadline):
            deadline.cancel()  # Each statement has its own.
            driver = connection.connection.driver_connection
            writes = ServerTransaction(self.dialect, driver, self._statement)
            try:
                writes.execute(_BEFORE_WRITES[self.dialect].format(math.ceil(self.timeout)))
                yield writes
                deadline.start()
                connection.commit()
            except BaseException:
                connection.invalidate()  # Hanging up rolls back, and waits for no answer.
                raise

    @contextmanager
    def _statement(self) -> Iterator[None]:
        """Give a call of the driver's own a deadline, and turn its errors into ours."""
        # The second ends the driver's clean-up of a COPY, which waits for the server again.
        deadlines = gevent.Timeout(self.timeout + 1), gevent.Timeout(self.timeout + 2)
        try:
            with deadlines[1], deadlines[0]:
                yield
        except gevent.Timeout as timeout:
            if timeout not in deadlines:
                raise
            raise self.too_slow() from None
        except (self._driver.Error, OSError, UnicodeEncodeError) as error:
            raise self._explain(error, is_connected=True) from None

    @contextmanager
    def _transaction(self, access: str) -> Iterator[tuple[sqlalchemy.Connection, gevent.Timeout]]:
        """Yield a connection and the block's deadline, and turn the drivers' errors into ours."""
        # The server's time limit stops a slow query. Ours stops the wait on a silent connection.
        deadline = gevent.Timeout(self.timeout + 1)
        is_connected = False
        try:
            with deadline, self._engine.connect() as connection:
                is_connected = True
                for statement in self._opening_statements(access):
                    connection.exec_driver_sql(statement)
                # Set it for each transaction, as a pooler needs.
                if path := self._target.search_path:
                    connection.exec_driver_sql(_SET_SEARCH_PATH, (path,))
                yield connection, deadline
        except gevent.Timeout as timeout:
            if timeout is not deadline:
                raise
            raise self.too_slow() from None
        # The drivers raise these for an unknown character set.
        except (AttributeError, ValueError):
            if is_connected:
                raise
            raise InputError(
                f"The driver cannot use `databases.{self.name}`. Check the URL's `charset`, and"
                " that its user, password and name are UTF-8."
            ) from None
        except (exc.SQLAlchemyError, OSError) as error:
            raise self._explain(error, is_connected) from None

    def _fetch(self, connection: sqlalchemy.Connection, result: Any) -> QueryResult:
        has_warnings = getattr(result.cursor, "warning_count", 0)
        described = result.cursor.description if self.dialect == "mysql" else None
        bits = {at: each[3] for at, each in enumerate(described or ()) if each[1] == _MYSQL_BIT}
        names, rows = list(result.keys()), result.fetchall()
        if bits:
            rows = [
                [_bit_value(cell, bits[at]) if at in bits else cell for at, cell in enumerate(row)]
                for row in rows
            ]
        warnings = connection.exec_driver_sql("SHOW WARNINGS") if has_warnings else ()
        types = [each[1] for each in described or ()]
        return QueryResult(names, rows, 0, [warning[2] for warning in warnings], types)

    def _opening_statements(self, access: str) -> list[str]:
        """Return the SQL that starts a transaction, with the server's own time limit."""
        ms = round(self.timeout * 1000)
        if self.dialect == "postgresql":
            return [f"SET TRANSACTION READ {access}; SET LOCAL statement_timeout = {ms}"]
        is_mariadb = getattr(self._engine.dialect, "is_mariadb", False)
        limit = f"max_statement_time = {ms / 1000}" if is_mariadb else f"max_execution_time = {ms}"
        return [f"SET SESSION {limit}", f"START TRANSACTION READ {access}"]

    def _explain(self, error: Exception, is_connected: bool) -> GeventpushError:
        """Turn a driver's error into ours, without the password."""
        cause = getattr(error, "orig", None) or error
        code = cause.args[0] if cause.args and isinstance(cause.args[0], int) else None
        words = first_line(cause if code is None else cause.args[-1] or "connection closed")
        if self._target.password:
            words = words.replace(self._target.password, "***")
        for sign, advice in () if is_connected else _TLS_ADVICE.items():
            if re.search(sign, str(cause)):
                return self.outage(words, advice)
        state = getattr(cause, "sqlstate", None) or ""
        if code in _MYSQL_TIMED_OUT or (state == "57014" and "timeout" in words):
            return self.too_slow()
        lost_connection = (self._driver.OperationalError, self._driver.InterfaceError)
        is_transient = (
            not is_connected
            or isinstance(error, OSError)
            or getattr(error, "connection_invalidated", False)
            or (isinstance(error, lost_connection) and not (code or state))
            or code in _MYSQL_TRANSIENT
            or (code is None and state.startswith(_POSTGRESQL_TRANSIENT))
        )
        is_of_value = (
            isinstance(error, UnicodeEncodeError)
            or code in _MYSQL_OF_VALUE
            or (code is None and state.startswith(_POSTGRESQL_OF_VALUE))
        )
        return self.outage(words) if is_transient else self.refusal(words, is_of_value=is_of_value)


def _bit_value(cell: bytes | None, width: int) -> int | None:
    """Read a BIT cell. MySQL sends a column as bytes, but an expression like IFNULL as digits."""
    if cell is None:
        return None
    value = int.from_bytes(cell)
    is_digits = cell.isdigit() and (value >> width or len(cell) != math.ceil(width / 8))
    return int(cell) if is_digits else value
