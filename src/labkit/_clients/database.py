"""The stack's databases. Mostly read: where it can be, Airflow is changed through its REST API."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

import psycopg
from psycopg.rows import DictRow, dict_row

from labkit._clients.connection import connect
from labkit._clients.http import explain_outage
from labkit._stack.stack import Stack

LOCK_HOLDER = "labkit-lock"

Parameters = Sequence[Any] | Mapping[str, Any] | None
Table = tuple[list[str], list[tuple[Any, ...]]]


def _login(stack: Stack, service: str, name: str, user: str) -> dict[str, Any]:
    return {
        "host": "127.0.0.1",
        "port": stack.runtime.port(service),
        "user": user,
        "password": stack.secret("database"),
        "dbname": name,
        "application_name": "labkit",
        "sslmode": "disable",
        "connect_timeout": 10,
        "autocommit": True,
    }


def _table(connection: psycopg.Connection[Any], query: str, parameters: Parameters) -> Table:
    cursor = connection.cursor(row_factory=psycopg.rows.tuple_row)
    cursor.execute(query.encode(), parameters)
    columns = [column.name for column in cursor.description or ()]
    return columns, cursor.fetchall() if columns else []


class PgBouncer:
    def __init__(self, stack: Stack) -> None:
        self._stack = stack

    def table(self, query: str, parameters: Parameters) -> Table:
        """Its console, as the user `airflow`, whom it allows only the SHOW commands."""
        login = _login(self._stack, "pgbouncer", "pgbouncer", "airflow")
        with connect(**login) as connection:
            return _table(connection, query, parameters)

    def timeouts_left_behind(self, database: str, pool_size: int) -> bool:
        """Whether any server connection of the tasks' pool has kept a `statement_timeout`."""
        login = _login(self._stack, "pgbouncer", database, f"{database}_etl")
        with contextlib.ExitStack() as held:
            # Each open transaction keeps its server connection, so the next one gets another.
            for _ in range(pool_size):
                connection = held.enter_context(connect(**login))
                held.enter_context(connection.transaction())
                if connection.execute("SHOW statement_timeout").fetchone() != ("0",):
                    return True
        return False


class Database:
    def __init__(
        self,
        stack: Stack,
        service: str,
        name: str,
        *,
        user: str = "postgres",
        schema: str = "public",
    ) -> None:
        self._stack, self._service, self._name, self._user = stack, service, name, user
        self._schema = schema
        self._lock_holders: list[psycopg.Connection[DictRow]] = []
        self._connection: psycopg.Connection[DictRow] | None = None

    def rows(self, query: str, parameters: Parameters = None) -> list[DictRow]:
        with self._connected() as connection:
            return connection.execute(query.encode(), parameters).fetchall()

    def table(self, query: str, parameters: Parameters) -> Table:
        """Column names and rows, for a learner's query. Its settings are undone afterwards."""
        with self._connected() as connection:
            try:
                connection.execute("BEGIN")
                table = _table(connection, query, parameters)
                connection.execute("ROLLBACK")
                # A rollback leaves a session's locks, and whatever came after a COMMIT.
                connection.execute("DISCARD ALL", prepare=False)
            except BaseException:
                # It may be in the middle of a COPY, and then accepts no other query.
                connection.close()
                raise
        return table

    def write(self, statement: str, parameters: Parameters) -> None:
        """Only for what the REST API cannot do in reasonable time."""
        with self._connected() as connection, connection.transaction():
            connection.execute("SET TRANSACTION READ WRITE; SET LOCAL statement_timeout = '10min'")
            connection.execute(statement.encode(), parameters)

    def administer(self, *statements: str) -> None:
        """For statements about the server itself, which cannot run in a transaction."""
        login = _login(self._stack, self._service, self._name, self._user)
        with connect(**login) as connection:
            for statement in statements:
                connection.execute(statement.encode())

    @contextlib.contextmanager
    def holding(self, statement: str) -> Iterator[None]:
        """Keep the statement's locks until the block ends, on a connection of its own."""
        with contextlib.closing(self._connect()) as connection:
            self._lock_holders.append(connection)
            connection.execute(f"SET application_name = '{LOCK_HOLDER}'; BEGIN".encode())
            connection.execute(statement.encode())
            yield

    def now(self) -> datetime:
        """The stack's clock, which differs from the host's where Docker runs in a VM."""
        now: datetime = self.rows("SELECT clock_timestamp() AS now")[0]["now"]
        return now

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[None]:
        """Every query inside sees the database at one instant."""
        with self._connected() as connection, connection.transaction():
            connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            yield

    def disconnect(self) -> None:
        """The next query connects afresh. An interrupt can leave a connection half way through."""
        if self._connection:
            self._connection.close()
        self._connection = None
        while self._lock_holders:
            self._lock_holders.pop().close()

    @contextlib.contextmanager
    def _connected(self) -> Iterator[psycopg.Connection[DictRow]]:
        try:
            if self._connection is None or self._connection.closed:
                self._connection = self._connect()
            yield self._connection
        except psycopg.OperationalError as error:
            # An error with a code is the server's own answer, such as a timeout.
            if error.sqlstate and not error.sqlstate.startswith("57P"):
                raise
            explain_outage(self._stack, self._service, error)

    def _connect(self) -> psycopg.Connection[DictRow]:
        return connect(
            **_login(self._stack, self._service, self._name, self._user),
            options="-c default_transaction_read_only=on -c statement_timeout=60s"
            f" -c search_path={self._schema},public",
            row_factory=dict_row,
        )
