"""The one table that describes every service. docs/architecture.md says how to add one."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Service:
    name: str
    #: always: it runs whenever the stack does. extra: only while a lab wants it. once: at a start.
    runs: Literal["always", "extra", "once"]
    #: Where it listens in its container. The local runtime chooses a free port instead.
    port: int | None = None
    #: The host connects to that port too.
    published: bool = False
    #: The major version, if it is a component of Airflow. Only those take a lab's settings.
    airflow: Literal[2, 3] | None = None
    #: A lab may kill it, or restart it with other settings. Every extra allows that.
    restartable: bool = False
    celery_worker: bool = False
    #: It reads DAG files for Airflow 3, to parse them or to start a task.
    reads_dags: bool = False
    #: An extra is ready when its log has this text, or without one when it has a row in `job`.
    ready_line: str | None = None
    stop_signal: Literal["TERM", "INT"] = "TERM"
    log_megabytes: int = 10


def _celery_worker(name: str, airflow: Literal[2, 3] = 3) -> Service:
    ready, reads = f"celery@{name} ready", airflow == 3
    return Service(
        name, "extra", airflow=airflow, celery_worker=True, reads_dags=reads, ready_line=ready
    )


def _web_server(name: str, airflow: Literal[2, 3], ready_line: str) -> Service:
    return Service(name, "extra", 8080, published=True, airflow=airflow, ready_line=ready_line)


# Those that always run are in the order in which they become healthy.
_ROWS = (
    # SIGTERM would wait for every client to leave. The log holds what lab.record_sql reads.
    Service("postgres", "always", 5432, published=True, stop_signal="INT", log_megabytes=20),
    Service("migrate", "once"),
    Service("pgbouncer", "always", 6432, published=True),
    Service("replica", "always", 5432, published=True, stop_signal="INT"),
    Service("mock-api", "always", 8000, published=True),
    Service("api-server", "always", 8080, published=True, airflow=3),
    Service("dag-processor", "always", airflow=3, restartable=True, reads_dags=True),
    Service("scheduler", "always", airflow=3, restartable=True, reads_dags=True),
    Service("triggerer", "always", airflow=3, restartable=True),
    Service("scheduler-2", "extra", airflow=3, reads_dags=True),
    _web_server("api-server-2", 3, "Uvicorn running on"),
    Service("redis", "extra", 6379, ready_line="Ready to accept connections"),
    _celery_worker("worker-1"),
    _celery_worker("worker-2"),
    Service("metrics-bridge", "extra", 9125, ready_line="The bridge is ready"),
    Service(
        "prometheus", "extra", 9090, published=True, ready_line="ready to receive web requests"
    ),
    Service("airflow2-scheduler", "extra", airflow=2, ready_line="Adopting or resetting orphaned"),
    Service("airflow2-dag-processor", "extra", airflow=2, ready_line="Starting the Dag Processor"),
    Service("airflow2-triggerer", "extra", airflow=2, ready_line="Starting the triggerer"),
    _celery_worker("airflow2-worker", 2),
    _web_server("airflow2-webserver", 2, "Booting worker"),
)
TABLE = {row.name: row for row in _ROWS}

SERVICES = tuple(row.name for row in _ROWS if row.runs == "always")
EXTRAS = tuple(row.name for row in _ROWS if row.runs == "extra")
[MIGRATION] = (row.name for row in _ROWS if row.runs == "once")
PUBLISHED = tuple(row.name for row in _ROWS if row.published)
CHANGEABLE = tuple(row.name for row in _ROWS if row.restartable or row.runs == "extra")
WORKERS = tuple(row.name for row in _ROWS if row.celery_worker)
AIRFLOW2 = tuple(row.name for row in _ROWS if row.airflow == 2)


def address_variable(name: str) -> str:
    """How the other services learn this one's host and port: see src/services/settings.py."""
    return "STACK_" + name.upper().replace("-", "_")
