"""The rules about pools."""

from collections.abc import Iterator

from dag_guardrails import _tasks
from dag_guardrails._findings import Problem
from dag_guardrails._pools import DEFAULT_POOL, UNLIMITED, Pool
from dag_guardrails._settings import Settings
from dag_guardrails._suggestions import suggestion


def problems(task: _tasks.Task, settings: Settings) -> Iterator[Problem]:
    if not _tasks.does_work(task):
        return
    name = task.pool
    if name == DEFAULT_POOL:
        yield Problem(
            "implicit-pool",
            "The task is in default_pool, so nothing limits the total load that it and other "
            "DAGs put on its resource. Set `pool` to the pool of that resource, or to a "
            "compute pool.",
            "warning",
        )
    elif not settings.pool_name.fullmatch(name):
        yield Problem(
            "pool-name",
            f"The pool {name} does not match {settings.pool_name.pattern}, so an alert that "
            "selects pools by name will miss it. Rename it, or set pool-name.",
            "warning",
            subject=name,
        )
    if settings.pools is None:
        return
    if name in settings.pools:
        found = _against_its_pool(task, name, settings.pools[name])
        yield from (problem._replace(subject=name) for problem in found)
        return
    fix = suggestion(name, settings.pools, otherwise="Declare it, or use another pool.")
    yield Problem(
        "missing-pool",
        f"The pool {name} is not declared, so the task will stay scheduled for ever. {fix}",
        subject=name,
    )


def _against_its_pool(task: _tasks.Task, name: str, pool: Pool) -> Iterator[Problem]:
    if pool.slots == UNLIMITED:
        return
    if pool.slots == 0:
        yield Problem(
            "slots-exceed-pool",
            f"The pool {name} is closed, so the task will wait until it is opened. If that is "
            "not what you want, declare a size above 0.",
            "warning",
        )
    elif task.pool_slots > pool.slots:
        yield Problem(
            "slots-exceed-pool",
            f"The task asks for {task.pool_slots} slots, and {name} has {pool.slots}, so it will "
            "stay scheduled for ever. Lower pool_slots, or give the pool more slots.",
        )
    if _tasks.defers(task) and not pool.include_deferred and name != DEFAULT_POOL:
        yield _escape(task, name)


def _escape(task: _tasks.Task, name: str) -> Problem:
    if _tasks.is_sensor(task):
        # Releasing the slot is often the purpose, and counting it can cause a deadlock.
        return Problem(
            "deferred-escapes-pool",
            f"The sensor releases its slot in {name} when it defers, so the pool will not limit "
            "how many sensors wait. To limit that, give them a pool of their own with "
            "include_deferred.",
            "warning",
        )
    return Problem(
        "deferred-escapes-pool",
        f"The task releases its slot in {name} when it defers, so the pool will not limit how "
        "many tasks are in progress. Set include_deferred on the pool.",
    )
