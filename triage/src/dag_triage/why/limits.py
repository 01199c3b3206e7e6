"""The limits that keep a `scheduled` task from being queued.

These are the tests in SchedulerJobRunner._executable_task_instances_to_queued. The scheduler stops
at the first that fails. Here every one that fails is reported, since each needs its own fix.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import cache

from dag_triage import phrases
from dag_triage.model import UNLIMITED, Instance, Snapshot, TaskLimit
from dag_triage.why import usage
from dag_triage.why.usage import Group, Usage
from dag_triage.why.waits import Cause, Wait, never

#: The scheduler marks these as successful without a pool or a worker.
_NEVER_QUEUED = ("EmptyOperator", "DummyOperator")
_PER_DAG: TaskLimit = "max_active_tis_per_dag"
_PER_RUN: TaskLimit = "max_active_tis_per_dagrun"


class Limits:
    def __init__(self, snapshot: Snapshot, used: Usage) -> None:
        self._snapshot, self._used = snapshot, used
        # Many tasks get the same answer from these, and each reads a whole list to give it.
        self._cannot_fit = cache(self._find_cannot_fit)
        self._if_queued = cache(_if_queued)
        self._pool = cache(self._find_pool)
        self._active_tasks = cache(self._find_active_tasks)
        self._task_limit = cache(self._find_task_limit)

    def cannot_fit(self, one: Instance, *, certain: bool) -> Cause | None:
        """`certain` says that the task will have to be queued."""
        if one.operator in _NEVER_QUEUED and one.state is None:
            return None
        cause = self._cannot_fit(one.pool, one.pool_slots)
        # A closed pool is normal for a while. It is news only of a task that has come to it.
        if cause is None or (cause.limit == "pool" and one.state is None):
            return None
        return cause if certain else self._if_queued(cause)

    def reached(self, one: Instance) -> Iterator[Cause]:
        per_run = self._snapshot.version >= (3, 0)
        objection = self._snapshot.objections.get(one[:3], {}).get("Task Concurrency", "")
        named = objection and (_PER_RUN if "per run" in objection else _PER_DAG)
        found = (
            self._pool(one.pool, one.pool_slots),
            self._active_tasks(one.dag_id, one.run_id if per_run else None),
            self._task_limit(one.dag_id, None, one.task_id, named == _PER_DAG),
            self._task_limit(one.dag_id, one.run_id, one.task_id, named == _PER_RUN),
        )
        return filter(None, found)

    def candidates(self, one: Instance) -> Iterator[str]:
        """The limits here that could not be checked."""
        snapshot = self._snapshot
        if snapshot.pools is None:
            yield from ("pool", "missing pool", "pool_slots")
        if (dag := snapshot.dags.get(one.dag_id)) is None:
            yield from ("paused", "max_active_tasks")
        if (dag is None or dag.has_task_limits) and not snapshot.facts.all_task_limits:
            for name in (_PER_DAG, _PER_RUN):
                # Such a limit needs another instance of the task, unless it is 0.
                others = self._used.of_task.get((one.dag_id, one.task_id))
                if others and (one.dag_id, one.task_id, name) not in snapshot.facts.task_limits:
                    yield name

    def _find_cannot_fit(self, name: str, needed: int) -> Cause | None:
        if (pools := self._snapshot.pools) is None:
            return None
        if name not in pools:
            nearest = get_close_matches(name, pools, n=1)
            guess = f"Did you mean {nearest[0]}?" if nearest else "Create it, or name another."
            evidence = [f"The pools are {phrases.names(pools)}."]
            return never("missing pool", f"No pool is called {name}. {guess}", evidence)
        if (slots := pools[name].slots) == 0:
            fix = "Give the pool its slots again, when the reason for closing it has passed."
            return never("pool", f"{name} is closed: it has 0 slots.", fix=fix)
        if 0 < slots < needed:
            detail = f"It asks for {needed} slots, and {name} has {slots} in all."
            return never("pool_slots", detail)
        return None

    def _find_pool(self, name: str, needed: int) -> Cause | None:
        pool = (self._snapshot.pools or {}).get(name)
        if pool is None or pool.slots in (UNLIMITED, 0):
            return None
        holders = self._used.in_pool.get(name, [])
        inputs, evidence = usage.releases(holders, in_slots=True), usage.holders(holders)
        seen = sum(slots for _, slots in inputs)
        taken = max(seen, pool.occupied)
        if not pool.slots - taken < needed <= pool.slots:
            return None
        if taken > seen:
            inputs.append((Wait(uncertain=True), taken - seen))
            evidence.append(
                f"Airflow counts {phrases.count(taken - seen, 'slot')} more than these tasks "
                "hold. This user may not see their DAG, or they started during the reading."
            )
        dags = phrases.names({group.first.dag_id for group in holders}) or "unseen tasks"
        size = phrases.count(pool.slots, "slot")
        detail = f"{name} has {size}, with {taken} taken by {dags}. It needs {needed}."
        return Cause("pool", detail, evidence, inputs=inputs, needed=taken + needed - pool.slots)

    def _find_active_tasks(self, dag_id: str, run_id: str | None) -> Cause | None:
        if (dag := self._snapshot.dags.get(dag_id)) is None:
            return None
        if run_id is None:
            holders, scope = self._used.in_dag.get(dag_id, []), "in all runs of this DAG"
        else:
            holders, scope = self._used.in_run.get((dag_id, run_id), []), "in this run"
        return _counted("max_active_tasks", dag.max_active_tasks, holders, scope)

    def _find_task_limit(
        self, dag_id: str, run_id: str | None, task_id: str, named_by_airflow: bool
    ) -> Cause | None:
        if run_id is None:
            name, scope = _PER_DAG, "of this task"
            holders = self._used.of_task.get((dag_id, task_id), [])
        else:
            name, scope = _PER_RUN, "of this task in this run"
            holders = self._used.of_task_in_run.get((dag_id, run_id, task_id), [])
        if (limit := self._snapshot.facts.task_limits.get((dag_id, task_id, name))) is not None:
            return _counted(name, limit, holders, scope)
        if not (named_by_airflow and holders):
            return None
        detail = (
            f"Active task instances {scope}: {usage.size(holders)}. "
            "Airflow reports that the task allows no more."
        )
        return Cause(name, detail, usage.holders(holders), inputs=usage.releases(holders), needed=1)


def _if_queued(cause: Cause) -> Cause:
    evidence = [*cause.evidence, "It will be stuck, unless it is skipped or ends before that."]
    return replace(cause, evidence=evidence, needed=None, uncertain=True)


def _counted(name: str, limit: int, holders: Sequence[Group], scope: str) -> Cause | None:
    if (active := usage.size(holders)) < limit:
        return None
    return Cause(
        name,
        f"Active task instances {scope}: {active}, of {limit} allowed.",
        usage.holders(holders),
        inputs=usage.releases(holders),
        needed=active - limit + 1,
    )
