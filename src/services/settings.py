"""Where things are. Either runtime describes itself in STACK_* environment variables."""

import configparser
import os
from pathlib import Path


def config_folder() -> Path:
    return Path(os.environ["STACK_CONFIG"])


def data_folder() -> Path:
    return Path(os.environ["STACK_DATA"])


def bind_host() -> str:
    return os.environ["STACK_BIND"]


def address(service: str) -> tuple[str, int]:
    """The host and port at which other services reach `service`."""
    host, port = os.environ["STACK_" + service.upper().replace("-", "_")].split(":")
    return host, int(port)


def worker_count() -> int:
    """How many worker processes the LocalExecutor has."""
    config = configparser.ConfigParser()
    config.read(config_folder() / "airflow.cfg")
    return config.getint("core", "parallelism")


def secret(name: str) -> str:
    return (data_folder() / "secrets" / name).read_text()


def database_url(
    service: str, *, user: str = "airflow", database: str = "airflow", scheme: str = "postgresql"
) -> str:
    """A URL for `database` through `service`, which is postgres, replica or pgbouncer."""
    host, port = address(service)
    return f"{scheme}://{user}:{secret('database')}@{host}:{port}/{database}"
