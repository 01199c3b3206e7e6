"""A client for each service of one running stack."""

import copy
from typing import Self

from labkit._clients.airflow import Airflow
from labkit._clients.database import Database, PgBouncer
from labkit._clients.mocks import Mocks
from labkit._stack.stack import Stack


class Clients:
    def __init__(self, stack: Stack) -> None:
        # What a lab has changed is about to be restored, whether it is running or not.
        stack.require_running(untouched_only=True)
        self.stack = stack
        self.airflow = Airflow(stack)
        self.metadata = Database(stack, "postgres", "airflow", user="airflow")
        self.mocks = Mocks(stack)
        self.pgbouncer = PgBouncer(stack)
        self.databases: dict[str, Database | PgBouncer] = {
            "airflow": self.metadata,
            **{
                name: Database(stack, "postgres", name) for name in ("orders", "users", "analytics")
            },
            "orders_replica": Database(stack, "replica", "orders"),
            "pgbouncer": self.pgbouncer,
            "airflow2": Database(stack, "postgres", "airflow2", user="airflow"),
        }
        self.server = Database(stack, "postgres", "postgres")
        # Airflow 2's tables under Airflow 3's names: see docker/airflow2/views.sql.
        self._airflow2 = Database(
            stack, "postgres", "airflow2", user="airflow", schema="as_airflow3"
        )

    def on_airflow2(self) -> Self:
        """These clients, with `metadata` reading Airflow 2's database."""
        clients = copy.copy(self)
        clients.metadata = self._airflow2
        return clients

    def disconnect(self) -> None:
        for database in [*self.databases.values(), self.server, self._airflow2]:
            if isinstance(database, Database):
                database.disconnect()
