"""`python -m services.launch SERVICE` becomes that service. Both runtimes start everything so."""

import asyncio
import base64
import os
import secrets
import shutil
import sys
from collections.abc import Callable

from services import airflow2, airflow_process, database, extras, metadata, settings
from services.shop import databases as shop_databases

SECRETS = ("database", "admin", "viewer", "control", "fernet", "jwt", "session")


def initialise() -> None:
    """Create the stack's folders and whichever secrets it lacks."""
    data = settings.data_folder()
    shutil.rmtree(data / "lab", ignore_errors=True)
    for name in ("airflow/dags", "logs", "pids", "secrets"):
        (data / name).mkdir(parents=True, exist_ok=True)
    (data / "secrets").chmod(0o700)
    for name in SECRETS:
        path = data / "secrets" / name
        if not path.exists():
            draft = path.with_suffix(".new")
            draft.write_text(_new_secret(name))
            draft.replace(path)


def _new_secret(name: str) -> str:
    if name == "fernet":
        return base64.urlsafe_b64encode(secrets.token_bytes(32)).decode()
    # People type the users' passwords.
    return secrets.token_hex(8 if name in airflow_process.USERS else 32)


def run_mock_api() -> None:
    metadata.wait_for_schema()
    asyncio.run(shop_databases.create())
    _, port = settings.address("mock-api")
    server = ["uvicorn", "services.mock_api.app:app", "--no-access-log"]
    options = ["--host", settings.bind_host(), "--port", str(port), "--timeout-keep-alive", "60"]
    os.execv(sys.executable, [sys.executable, "-m", *server, *options])


def run_replica() -> None:
    metadata.wait_for_schema()
    database.run_replica()


def run_airflow(*arguments: str) -> None:
    metadata.wait_for_schema()
    airflow_process.become(*arguments)


SERVICES: dict[str, Callable[[], None]] = {
    "init": initialise,
    "postgres": database.run_postgres,
    "migrate": metadata.migrate,
    "replica": run_replica,
    "pgbouncer": database.run_pgbouncer,
    "api-server": lambda: run_airflow("api-server"),
    # The log servers would listen on every interface. The API server reads the log folder instead.
    "scheduler": lambda: run_airflow("scheduler", "--skip-serve-logs"),
    "triggerer": lambda: run_airflow("triggerer", "--skip-serve-logs"),
    "dag-processor": lambda: run_airflow("dag-processor"),
    "mock-api": run_mock_api,
    "scheduler-2": lambda: run_airflow("scheduler", "--skip-serve-logs"),
    "api-server-2": lambda: run_airflow("api-server", "--apps=core"),
    "redis": extras.run_redis,
    "worker-1": lambda: airflow_process.become(*extras.worker_arguments()),
    "worker-2": lambda: airflow_process.become(*extras.worker_arguments()),
    "metrics-bridge": extras.run_bridge,
    "prometheus": extras.run_prometheus,
    "airflow2-scheduler": lambda: airflow2.run("scheduler", "--skip-serve-logs"),
    "airflow2-dag-processor": lambda: airflow2.run("dag-processor"),
    "airflow2-triggerer": lambda: airflow2.run("triggerer", "--skip-serve-logs"),
    "airflow2-worker": airflow2.run_worker,
    "airflow2-webserver": airflow2.run_webserver,
    "cli": lambda: airflow_process.become(*sys.argv[2:]),
    "airflow2-cli": lambda: airflow2.become("-m", "airflow", *sys.argv[2:]),
    "airflow2-trigger": lambda: airflow2.become("-m", "trigger_runs", *sys.argv[2:]),
}


def main() -> None:
    os.environ["STACK_SERVICE"] = sys.argv[1]
    # Docker can hand its proxy settings to every container. Services only talk to each other.
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    if sys.argv[1] != "init":
        settings.pid_file(sys.argv[1]).write_text(str(os.getpid()))
    SERVICES[sys.argv[1]]()


if __name__ == "__main__":
    main()
