"""Code that the feeds share."""

from datetime import timedelta

from airflow.providers.http.hooks.http import HttpHook
from airflow.providers.postgres.hooks.postgres import PostgresHook

DEFAULT_ARGS = {"retry_delay": timedelta(seconds=2)}

_PERIOD = "paid_at >= %(start)s AND paid_at < %(end)s"
_DELETE = f"DELETE FROM loaded_payments WHERE loaded_by = %(feed)s AND {_PERIOD}"
_INSERT = f"INSERT INTO loaded_payments SELECT *, %(feed)s FROM payments WHERE {_PERIOD}"


def call(connection_id, path, method="GET"):
    """Raises if the answer is an error."""
    return HttpHook(method, connection_id).run(path).json()


def file_exists(name):
    """On the supplier's file server."""
    hook = HttpHook("GET", "supplier")
    return hook.run(f"/files/{name}", extra_options={"check_response": False}).ok


def insert_payments(feed, start, end):
    _run([_INSERT], feed, start, end)


def delete_payments(feed, start, end):
    _run([_DELETE], feed, start, end)


def replace_payments(feed, start, end):
    _run([_DELETE, _INSERT], feed, start, end)


def _run(statements, feed, start, end):
    """In one transaction."""
    parameters = {"feed": feed, "start": start, "end": end}
    PostgresHook("analytics").run(statements, parameters=parameters)
