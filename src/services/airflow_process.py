"""The command line and environment of an Airflow process."""

import configparser
import json
import os
import sys
from collections.abc import Mapping
from typing import NoReturn

from services import connections, settings

COMMAND = (sys.executable, "-m", "airflow")
#: Each has the role of the same name.
USERS = ("admin", "viewer")


def become(*arguments: str) -> NoReturn:
    if arguments[:1] == ("api-server",):
        passwords = settings.data_folder() / "secrets" / "users.json"
        passwords.write_text(json.dumps({name: settings.secret(name) for name in USERS}))
    os.execve(sys.executable, [*COMMAND, *arguments], environment(database_through="pgbouncer"))


def environment(*, database_through: str) -> dict[str, str]:
    config, data = settings.config_folder(), settings.data_folder()
    service = os.environ["STACK_SERVICE"]
    api_host, api_port = settings.address("api-server")
    redis_host, redis_port = settings.address("redis")
    statsd_host, statsd_port = settings.address("metrics-bridge")
    options = {
        "core": {
            # Airflow cannot work out its default folders from a path that has a % in it.
            "dags_folder": str(data / "airflow" / "dags"),
            "plugins_folder": str(config / "plugins"),
            "fernet_key": settings.secret("fernet"),
            "execution_api_server_url": f"http://{api_host}:{api_port}/execution/",
            "simple_auth_manager_passwords_file": str(data / "secrets" / "users.json"),
        },
        # Airflow's default is the machine's temporary folder, which no set-up cell empties.
        "dag_processor": {"dag_bundle_storage_path": str(data / "lab" / "data" / "clones")},
        "logging": {
            "base_log_folder": str(data / "airflow" / "logs"),
            "dag_processor_child_process_log_directory": str(data / "airflow/logs/dag_processor"),
        },
        "database": {
            # psycopg 3 and asyncpg prepare statements, which PgBouncer 1.18 cannot follow from one
            # transaction to the next. psycopg2 never prepares; asyncpg goes round PgBouncer.
            "sql_alchemy_conn": settings.database_url(
                database_through, scheme="postgresql+psycopg2"
            ),
            "sql_alchemy_conn_async": settings.database_url(
                "postgres", scheme="postgresql+asyncpg"
            ),
        },
        "api": {
            "host": settings.bind_host(),
            "port": str(settings.address(service)[1] if service == "api-server-2" else api_port),
            "secret_key": settings.secret("session"),
        },
        "api_auth": {"jwt_secret": settings.secret("jwt")},
        # These two are used only if a lab chooses Celery, or turns StatsD on.
        "celery": {
            "broker_url": f"redis://:{settings.secret('database')}@{redis_host}:{redis_port}/0"
        },
        "metrics": {"statsd_host": statsd_host, "statsd_port": str(statsd_port)},
    }
    quick = configparser.ConfigParser()
    if os.environ["STACK_TUNING"] == "quick":
        quick.read(config / "airflow-quick.cfg")
    return {
        **variables(options, quick),
        "AIRFLOW_HOME": str(data / "airflow"),
        "AIRFLOW_CONFIG": str(config / "airflow.cfg"),
    }


def python_path(*folders: str) -> str:
    """With these folders of the configuration."""
    ours = [str(settings.config_folder() / name) for name in folders]
    return os.pathsep.join([os.environ["PYTHONPATH"], *ours])


def variables(*sources: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    """The environment of either Airflow. Later sources win, and a lab's settings come last."""
    options = {
        f"{section}.{key}": value
        for source in sources
        for section, values in source.items()
        for key, value in values.items()
    }
    return {
        **os.environ,
        **connections.to_mocks(None),
        "PYTHONPATH": python_path("providers"),
        # So that PgBouncer and Postgres can say which component a connection belongs to.
        "PGAPPNAME": os.environ["STACK_SERVICE"],
        "PYTHONUNBUFFERED": "1",
        # A cached file can hide an edit of the same size made within the same second.
        "PYTHONDONTWRITEBYTECODE": "1",
        **{
            f"AIRFLOW__{'__'.join(name.rsplit('.', 1))}".replace(".", "_").upper(): value
            for name, value in (options | settings.from_the_lab()).items()
            if "." in name
        },
    }
