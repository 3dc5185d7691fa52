"""Queries MySQL, MariaDB and PostgreSQL, through drivers that cooperate with gevent."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import gevent

from geventpush.errors import GeventpushError, InputError, first_line
from geventpush.settings import DatabaseSettings
from geventpush.sql.database import SCAN_ROWS, Columns, Database, QueryResult
from geventpush.sql.server_pool import ServerPool
from geventpush.sql.server_transaction import ServerTransaction
from geventpush.sql.server_url import read_url
from geventpush.sql.transaction import Transaction

_DRIVERS = {"mysql": "pymysql", "postgresql": "psycopg"}
_CONNECT_TIMEOUT_S = 10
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
_POSTGRESQL_HANGS_UP = ("FATAL", "PANIC")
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
        try:
            self._driver: Any = import_module(_DRIVERS[dialect])
        except ImportError:
            raise InputError(
                f"The database `{name}` needs a driver. Install geventpush with its `{dialect}`"
                f" extra; in a checkout that is: pip install '.[{dialect}]'"
            ) from None
        self._pool = ServerPool(self._connect, self._driver.Error)
        self._is_mariadb = False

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
            if self.dialect == "mysql":
                cursor = connection.cursor(self._driver.cursors.SSCursor)
            else:
                cursor = connection.cursor("scanned")  # A name puts the cursor on the server.
            cursor.execute(sql, tuple(values))
            try:
                while rows := cursor.fetchmany(SCAN_ROWS):
                    deadline.cancel()
                    take(list(zip(*rows, strict=True)))
                    deadline.start()
            except BaseException:
                if unread := getattr(cursor, "_result", None):
                    # PyMySQL would read all the rest first, even from a closed connection.
                    unread.unbuffered_active = False
                raise
            cursor.close()

    def close(self) -> None:
        self._pool.close()

    def execute(
        self, sql: str, values: Sequence[object], *, may_write: bool = False
    ) -> QueryResult:
        with self._transaction("WRITE" if may_write else "ONLY") as (connection, _):
            cursor = _run(connection, sql, values)
            if not may_write:
                return self._fetch(connection, cursor)
            connection.commit()
            return QueryResult([], [], cursor.rowcount)

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        with self._transaction("WRITE") as (connection, deadline):
            deadline.cancel()  # Each statement has its own.
            writes = ServerTransaction(self.dialect, connection, self._statement)
            writes.execute(_BEFORE_WRITES[self.dialect].format(math.ceil(self.timeout)))
            yield writes
            deadline.start()
            connection.commit()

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
    def _transaction(self, access: str) -> Iterator[tuple[Any, gevent.Timeout]]:
        """Yield a connection and the block's deadline, and turn the drivers' errors into ours."""
        # The server's time limit stops a slow query. Ours stops the wait on a silent connection.
        deadline = gevent.Timeout(self.timeout + 1)
        try:
            with deadline, self._pool.lend(partial(self._begin, access)) as connection:
                yield connection, deadline
        except gevent.Timeout as timeout:
            if timeout is not deadline:
                raise
            raise self.too_slow() from None
        except (self._driver.Error, OSError) as error:
            raise self._explain(error, is_connected=True) from None

    def _connect(self) -> Any:
        arguments = self._target.arguments | {"connect_timeout": _CONNECT_TIMEOUT_S}
        connect = self._connect_to_mysql if self.dialect == "mysql" else self._connect_to_postgresql
        try:
            return connect(arguments)
        except (self._driver.Error, OSError) as error:
            raise self._explain(error, is_connected=False) from None
        # The drivers raise these for an unknown character set.
        except (AttributeError, ValueError):
            raise InputError(
                f"The driver cannot use `databases.{self.name}`. Check the URL's `charset`, and"
                " that its user, password and name are UTF-8."
            ) from None

    def _connect_to_mysql(self, arguments: dict[str, Any]) -> Any:
        wait = math.ceil(self.timeout) + 1
        connection = self._driver.connect(**arguments, read_timeout=wait, write_timeout=wait)
        # This undoes an `init_command` that would garble text, and a `collation` from the URL.
        connection.set_character_set(connection.charset)
        # A proxy's greeting does not name the server behind it.
        self._is_mariadb = "MariaDB" in _run(connection, "SELECT VERSION()").fetchone()[0]
        return connection

    def _connect_to_postgresql(self, arguments: dict[str, Any]) -> Any:
        # Without an encoding, a database in SQL_ASCII would give its text as bytes.
        arguments.setdefault("client_encoding", "utf8")
        # PgBouncer would lose prepared statements.
        connection = self._driver.connect(**arguments, prepare_threshold=None)
        if hstore := self._driver.types.TypeInfo.fetch(connection, "hstore"):
            import_module("psycopg.types.hstore").register_hstore(hstore, connection)
        return connection

    def _begin(self, access: str, connection: Any) -> None:
        """Start a transaction, with the server's own time limit."""
        ms = round(self.timeout * 1000)
        if self.dialect == "postgresql":
            _run(connection, f"SET TRANSACTION READ {access}; SET LOCAL statement_timeout = {ms}")
            if path := self._target.search_path:  # A pooler needs it for each transaction.
                _run(connection, _SET_SEARCH_PATH, [path])
            return
        if self._is_mariadb:
            _run(connection, f"SET SESSION max_statement_time = {ms / 1000}")
        else:
            _run(connection, f"SET SESSION max_execution_time = {ms}")
        _run(connection, f"START TRANSACTION READ {access}")

    def _fetch(self, connection: Any, cursor: Any) -> QueryResult:
        described, rows = cursor.description, cursor.fetchall()
        names = [each[0] for each in described]
        if self.dialect != "mysql":
            return QueryResult(names, rows, 0)
        bits = {at: each[3] for at, each in enumerate(described) if each[1] == _MYSQL_BIT}
        if bits:
            rows = [
                [_bit_value(cell, bits[at]) if at in bits else cell for at, cell in enumerate(row)]
                for row in rows
            ]
        warnings = _run(connection, "SHOW WARNINGS").fetchall() if cursor.warning_count else ()
        types = [each[1] for each in described]
        return QueryResult(names, list(rows), 0, [warning[2] for warning in warnings], types)

    def _explain(self, error: Any, is_connected: bool) -> GeventpushError:
        """Turn a driver's error into ours, without the password."""
        code = error.args[0] if error.args and isinstance(error.args[0], int) else None
        words = first_line(error if code is None else error.args[-1] or "connection closed")
        if self._target.password:
            words = words.replace(self._target.password, "***")
        for sign, advice in () if is_connected else _TLS_ADVICE.items():
            if re.search(sign, str(error)):
                return self.outage(words, advice)
        state = getattr(error, "sqlstate", None) or ""
        if code in _MYSQL_TIMED_OUT or (state == "57014" and "timeout" in words):
            return self.too_slow()
        driver = self._driver
        lost_connection = driver.OperationalError, driver.InterfaceError, driver.InternalError
        is_transient = (
            not is_connected
            or isinstance(error, OSError)
            or (state and code is None and error.diag.severity_nonlocalized in _POSTGRESQL_HANGS_UP)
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


def _run(connection: Any, sql: str, values: Sequence[object] = ()) -> Any:
    """Run the statement, and return the driver's cursor."""
    cursor = connection.cursor()
    cursor.execute(sql, tuple(values))
    return cursor


def _bit_value(cell: bytes | None, width: int) -> int | None:
    """Read a BIT cell. MySQL sends a column as bytes, but an expression like IFNULL as digits."""
    if cell is None:
        return None
    value = int.from_bytes(cell)
    is_digits = cell.isdigit() and (value >> width or len(cell) != math.ceil(width / 8))
    return int(cell) if is_digits else value
