"""Airflow's metadata database, read-only. Changes go through the REST API, as they should."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

import psycopg
from psycopg.rows import DictRow, dict_row

from labkit._clients.http import explain_outage
from labkit._stack.stack import Stack

Parameters = Sequence[Any] | Mapping[str, Any] | None


class Metadata:
    def __init__(self, stack: Stack) -> None:
        self._stack = stack
        self._connection: psycopg.Connection[DictRow] | None = None

    def rows(self, query: str, parameters: Parameters = None) -> list[DictRow]:
        with self._connected() as connection:
            return connection.execute(query.encode(), parameters).fetchall()

    def table(self, query: str, parameters: Parameters) -> tuple[list[str], list[tuple[Any, ...]]]:
        """Column names and rows, for a learner's query. Nothing that it sets outlasts it."""
        with self._connected() as connection, connection.transaction(force_rollback=True):
            cursor = connection.cursor(row_factory=psycopg.rows.tuple_row)
            cursor.execute(query.encode(), parameters)
            columns = [column.name for column in cursor.description or ()]
            return columns, cursor.fetchall() if columns else []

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

    @contextlib.contextmanager
    def _connected(self) -> Iterator[psycopg.Connection[DictRow]]:
        try:
            if self._connection is None or self._connection.closed:
                self._connection = self._connect()
            yield self._connection
        except psycopg.OperationalError as error:
            if self._connection is not None and not self._connection.closed:
                raise
            explain_outage(self._stack, "postgres", error)

    def _connect(self) -> psycopg.Connection[DictRow]:
        return psycopg.connect(
            host="127.0.0.1",
            port=self._stack.runtime.port("postgres"),
            user="airflow",
            password=self._stack.secret("database"),
            dbname="airflow",
            application_name="labkit",
            options="-c default_transaction_read_only=on -c statement_timeout=60s",
            sslmode="disable",
            connect_timeout=10,
            autocommit=True,
            row_factory=dict_row,
        )
