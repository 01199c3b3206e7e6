"""Where tasks can run at this moment, going by the services that are up and their settings."""

import os
from dataclasses import asdict

from labkit._clients.clients import Clients
from labkit._errors import LabError
from labkit._evidence.why import Worker
from labkit._stack.changes import Settings
from labkit._stack.services import WORKERS

CELERY = "CeleryExecutor"


def setting(clients: Clients, service: str, name: str) -> str:
    return clients.stack.changes.settings(service).get(name, clients.airflow.settings[name])


def uses_celery(clients: Clients) -> bool:
    return setting(clients, "scheduler", "core.executor").endswith(CELERY)


def parallelism(clients: Clients) -> int:
    return sum(int(setting(clients, each, "core.parallelism")) for each in _schedulers(clients))


def workers(clients: Clients) -> list[Worker]:
    if not uses_celery(clients):
        return [
            Worker(each, int(setting(clients, each, "core.parallelism")), None)
            for each in _schedulers(clients)
        ]
    return [
        Worker(
            name,
            int(setting(clients, name, "celery.worker_concurrency")),
            [queue.strip() for queue in settings.get("queues", "default").split(",")],
        )
        for name, settings in clients.stack.changes.running().items()
        if name in WORKERS
    ]


def brief_the_gate(clients: Clients) -> None:
    clients.mocks.watch("airflow", [asdict(each) for each in workers(clients)])


def chosen_by_environment() -> dict[str, Settings]:
    """The services that let any lab run on Celery, if LABKIT_EXECUTOR asks for that."""
    choice = os.environ.get("LABKIT_EXECUTOR", "local")
    if choice not in ("local", "celery"):
        raise LabError("LABKIT_EXECUTOR must be local or celery.")
    # Two workers of the default 16 processes have as many as the LocalExecutor.
    celery: dict[str, Settings] = {name: {} for name in ("redis", *WORKERS)}
    return {"scheduler": {"core.executor": CELERY}, **celery} if choice == "celery" else {}


def _schedulers(clients: Clients) -> list[str]:
    changes = clients.stack.changes
    first = [] if changes.is_down("scheduler") else ["scheduler"]
    return first + [name for name in changes.running() if name == "scheduler-2"]
