"""Where tasks can run at this moment, based on the services that are up and their settings."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Literal

from dag_triage import model
from labkit._clients.clients import Clients
from labkit._errors import LabError
from labkit._stack.changes import Settings
from labkit._stack.services import SERVICES, TABLE, WORKERS

CELERY = "CeleryExecutor"
Major = Literal[2, 3]
#: The first chooses the executor.
_SCHEDULERS = {3: ("scheduler", "scheduler-2"), 2: ("airflow2-scheduler",)}


@dataclass(frozen=True)
class Worker:
    """Where tasks run: a Celery worker, or the processes of one scheduler's LocalExecutor."""

    service: str
    processes: int
    #: None for a LocalExecutor, which ignores queues.
    queues: Sequence[str] | None


def setting(clients: Clients, service: str, name: str) -> str:
    return clients.stack.changes.settings(service).get(name, clients.airflow.settings[name])


def live_services(clients: Clients) -> list[str]:
    changes = clients.stack.changes
    running, touched = changes.running(), changes.read()
    return [*(name for name in SERVICES if name not in touched), *running]


def uses_celery(clients: Clients, airflow: Major = 3) -> bool:
    return setting(clients, _SCHEDULERS[airflow][0], "core.executor").endswith(CELERY)


def workers(clients: Clients, airflow: Major = 3) -> list[Worker]:
    if not uses_celery(clients, airflow):
        return _schedulers(clients, airflow)
    return [
        Worker(
            name,
            int(setting(clients, name, "celery.worker_concurrency")),
            [queue.strip() for queue in settings.get("queues", "default").split(",")],
        )
        for name, settings in clients.stack.changes.running().items()
        if name in WORKERS and TABLE[name].airflow == airflow
    ]


def facts(clients: Clients, airflow: Major, task_limits: model.TaskLimits) -> model.Facts:
    """All that a user of dag-triage would have to give as options."""
    celery = uses_celery(clients, airflow)
    listed = [
        model.Worker(frozenset(each.queues or ()), each.processes, each.service)
        for each in workers(clients, airflow)
    ]
    return model.Facts(
        executor="celery" if celery else "local",
        parallelism=sum(each.processes for each in _schedulers(clients, airflow)),
        workers=listed if celery else None,
        dead_hosts=frozenset(TABLE.keys() - set(live_services(clients))),
        task_limits=task_limits,
        all_task_limits=True,
    )


def brief_the_gate(clients: Clients, airflow: Major = 3) -> None:
    database = "airflow" if airflow == 3 else "airflow2"
    clients.mocks.watch(database, [asdict(each) for each in workers(clients, airflow)])


def chosen_by_environment() -> dict[str, Settings]:
    """The services that let any lab run on Celery, if LABKIT_EXECUTOR asks for that."""
    choice = os.environ.get("LABKIT_EXECUTOR", "local")
    if choice not in ("local", "celery"):
        raise LabError("LABKIT_EXECUTOR must be local or celery.")
    # Two Celery workers of the default 16 processes have as many as the LocalExecutor.
    both = [name for name in WORKERS if TABLE[name].airflow == 3]
    celery: dict[str, Settings] = {name: {} for name in ("redis", *both)}
    return {"scheduler": {"core.executor": CELERY}, **celery} if choice == "celery" else {}


def _schedulers(clients: Clients, airflow: Major) -> list[Worker]:
    up = live_services(clients)
    return [
        Worker(name, int(setting(clients, name, "core.parallelism")), None)
        for name in _SCHEDULERS[airflow]
        if name in up
    ]
