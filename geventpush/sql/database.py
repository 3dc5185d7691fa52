"""The interface that every kind of database offers. Each read is a short read-only transaction."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from geventpush.errors import InputError, UnreachableError
from geventpush.sql.transaction import Transaction, ValueRefusedError

Columns = list[Sequence[Any]]
SCAN_ROWS = 500
"""The rows in a page of `scan`. The drivers decode a page without letting other greenlets run."""


class QueryResult(NamedTuple):
    names: list[str]
    rows: Sequence[Any]
    matched: int
    warnings: Sequence[str] = ()
    """MySQL's warnings, such as one about text that it read as a number."""
    types: Sequence[object] = ()
    """MySQL's code for each column's type."""


class Database(ABC):
    """Methods raise UnreachableError for a fault that may pass, and InputError for any other."""

    dialect: str

    def __init__(self, name: str, timeout: float) -> None:
        self.name = name
        self.timeout = timeout

    @abstractmethod
    def execute(
        self, sql: str, values: Sequence[object], *, may_write: bool = False
    ) -> QueryResult: ...

    @abstractmethod
    def read(self, columns: Sequence[str], rest: str, values: Sequence[object]) -> Columns:
        """Run `SELECT columns rest`, and return the result column by column."""

    @abstractmethod
    def scan(
        self,
        columns: Sequence[str],
        rest: str,
        values: Sequence[object],
        take: Callable[[Columns], None],
    ) -> None:
        """Like `read`, but pass the result to `take` a page at a time. The query runs only once."""

    @abstractmethod
    def transaction(self) -> AbstractContextManager[Transaction]:
        """Commit the block's writes together, or none of them if it raises."""

    @abstractmethod
    def close(self) -> None: ...

    def check(self) -> None:
        self.execute("SELECT 1", ())

    def refusal(self, words: str, *, is_of_value: bool = False) -> InputError:
        kind = ValueRefusedError if is_of_value else InputError
        return kind(f"The database `{self.name}` refuses the query: {words}. Mend the SQL.")

    def outage(self, words: str, advice: str | None = None) -> UnreachableError:
        advice = advice or f"Check that it is up, and [databases.{self.name}] in the settings"
        return UnreachableError(f"Cannot read the database `{self.name}`: {words}. {advice}.")

    def too_slow(self) -> UnreachableError:
        return UnreachableError(
            f"The database `{self.name}` gave no answer within {self.timeout:g} s. If it is up,"
            " put an index on the `id` column or raise `query_timeout`."
        )
