"""A client for each service of one running stack."""

from labkit._clients.airflow import Airflow
from labkit._clients.database import Database, PgBouncer
from labkit._clients.mocks import Mocks
from labkit._stack.stack import Stack


class Clients:
    def __init__(self, stack: Stack) -> None:
        stack.require_running()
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
        }

    def disconnect(self) -> None:
        for database in self.databases.values():
            if isinstance(database, Database):
                database.disconnect()
