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
            "The task is in default_pool, so nothing limits what it and other DAGs do to its "
            "resource together. Name the pool of that resource, or a compute pool.",
            "warning",
        )
    elif not settings.pool_name.fullmatch(name):
        yield Problem(
            "pool-name",
            f"The pool {name} does not match {settings.pool_name.pattern}, so an alert that "
            "selects pools by name will miss it. Rename it, or set pool-name.",
            "warning",
        )
    if settings.pools is None:
        return
    if name in settings.pools:
        yield from _against_its_pool(task, name, settings.pools[name])
        return
    fix = suggestion(name, settings.pools, otherwise="Add it there, or name another.")
    yield Problem(
        "missing-pool",
        f"The pools file has no pool {name}, so the task will stay scheduled for ever. {fix}",
    )


def _against_its_pool(task: _tasks.Task, name: str, pool: Pool) -> Iterator[Problem]:
    if pool.slots == UNLIMITED:
        return
    if pool.slots == 0:
        yield Problem(
            "slots-exceed-pool",
            f"The pool {name} is closed, so the task will wait until it is opened. If that is "
            "not meant, give it its size in the pools file.",
            "warning",
        )
    elif task.pool_slots > pool.slots:
        yield Problem(
            "slots-exceed-pool",
            f"The task asks for {task.pool_slots} slots, and {name} has {pool.slots}, so it will "
            "stay scheduled for ever. Lower pool_slots, or enlarge the pool.",
        )
    if _tasks.defers(task) and not pool.include_deferred and name != DEFAULT_POOL:
        yield _escape(task, name)


def _escape(task: _tasks.Task, name: str) -> Problem:
    if "BaseSensorOperator" in _tasks.class_names(task):
        # Giving up the slot is often the very point, and counting it can cause a deadlock.
        return Problem(
            "deferred-escapes-pool",
            f"The sensor gives up its slot in {name} when it defers, so the pool will not limit "
            "how many wait. If it should, give them a pool of their own with include_deferred.",
            "warning",
        )
    return Problem(
        "deferred-escapes-pool",
        f"The task gives up its slot in {name} when it defers, so the pool will not limit how "
        "many are under way. Set include_deferred on the pool.",
    )
