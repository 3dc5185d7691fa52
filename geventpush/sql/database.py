"""What we need of a database. Every read is one short, read-only transaction."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from geventpush.errors import InputError, UnreachableError

Columns = list[Sequence[Any]]


class QueryResult(NamedTuple):
    names: list[str]
    rows: Sequence[Any]
    matched: int
    warnings: Sequence[str] = ()
    """MySQL's, such as of text that it read as a number."""


class Database(ABC):
    """Methods raise UnreachableError for what may pass, and InputError for what will not."""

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
        """The result of `SELECT columns rest`, column by column."""

    @abstractmethod
    def close(self) -> None: ...

    def check(self) -> None:
        self.execute("SELECT 1", ())

    def refusal(self, words: str) -> InputError:
        return InputError(f"The database `{self.name}` refuses the query: {words}. Mend the SQL.")

    def outage(self, words: str) -> UnreachableError:
        return UnreachableError(
            f"Cannot read the database `{self.name}`: {words}."
            f" Check that it is up, and [databases.{self.name}] in the settings."
        )

    def too_slow(self) -> UnreachableError:
        return UnreachableError(
            f"The database `{self.name}` gave no answer within {self.timeout:g} s. If it is up,"
            " put an index on the `id` column or raise `query_timeout`."
        )
