"""Airflow 2.11. It has its own Python and database, and reads the same DAG folder as Airflow 3."""

import os
import subprocess
from typing import NoReturn

from services import airflow_process, extras, metadata, settings

DATABASE = "airflow2"


def run(*arguments: str) -> NoReturn:
    _migrate()
    become("-m", "airflow", *arguments)


def run_worker() -> NoReturn:
    # Airflow 2 has the command `celery` only if that is its executor.
    os.environ["AIRFLOW__CORE__EXECUTOR"] = "CeleryExecutor"
    run(*extras.worker_arguments())


def run_webserver() -> NoReturn:
    _migrate()
    subprocess.run([_python(), "-m", "create_users"], env=_environment(), check=True)
    # Airflow would take a killed webserver's file for a sign that it still runs.
    pid_file = settings.pid_file("airflow2-gunicorn")
    pid_file.unlink(missing_ok=True)
    become("-m", "airflow", "webserver", f"--pid={pid_file}")


def become(*arguments: str) -> NoReturn:
    os.execve(_python(), [_python(), *arguments], _environment())


def _python() -> str:
    return os.environ["STACK_AIRFLOW2_PYTHON"]


def _migrate() -> None:
    url = settings.database_url("postgres", user="postgres", database="postgres")
    with metadata.connect(url) as admin:
        # The scheduler and the DAG processor may start together.
        admin.execute("SELECT pg_advisory_lock(1)")
        if not admin.execute("SELECT FROM pg_database WHERE datname = %s", [DATABASE]).rowcount:
            admin.execute(f"CREATE DATABASE {DATABASE} OWNER airflow")
        with metadata.connect(settings.database_url("postgres", database=DATABASE)) as database:
            # The views are made last, so they show that the rest is whole.
            if database.execute("SELECT to_regnamespace('as_airflow3')").fetchone() == (None,):
                command = [_python(), "-m", "airflow", "db", "migrate"]
                subprocess.run(command, env=_environment(), check=True)
                database.execute((settings.config_folder() / "airflow2" / "views.sql").read_bytes())


def _environment() -> dict[str, str]:
    config, data = settings.config_folder(), settings.data_folder()
    url = settings.database_url("postgres", database=DATABASE, scheme="postgresql+psycopg2")
    redis_host, redis_port = settings.address("redis")
    options = {
        "core": {
            "dags_folder": str(data / "airflow" / "dags"),
            "plugins_folder": str(config / "plugins"),
            "fernet_key": settings.secret("fernet"),
        },
        "database": {"sql_alchemy_conn": url},
        "webserver": {
            "web_server_host": settings.bind_host(),
            "web_server_port": str(settings.address("airflow2-webserver")[1]),
            "secret_key": settings.secret("session"),
            "config_file": str(config / "airflow2" / "webserver_config.py"),
        },
        # Redis's database 0 has Airflow 3's queues.
        "celery": {
            "broker_url": f"redis://:{settings.secret('database')}@{redis_host}:{redis_port}/1"
        },
    }
    return {
        **airflow_process.variables(options),
        # Relative, because Airflow 2 cannot be imported if this has a % in it.
        "AIRFLOW_HOME": os.path.relpath(data / "airflow2"),
        "AIRFLOW_CONFIG": str(config / "airflow2" / "airflow.cfg"),
        "PYTHONPATH": airflow_process.python_path("providers", "airflow2"),
    }
