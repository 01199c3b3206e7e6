"""Deletes the assets, events, callbacks and triggers that Airflow keeps after a DAG is deleted."""

from labkit._clients.clients import Clients

# In this order because of the foreign keys. Deadlines, queued events and references cascade.
_TABLES = ("callback", "trigger", "asset_event", "asset_alias", "asset")


def delete(clients: Clients) -> None:
    """Call this only when no DAG is left."""
    for table in _TABLES:
        clients.metadata.write(f"DELETE FROM {table}", None)
