"""Builders for dag-triage's snapshots. Nothing is near a limit, unless a test says so."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from dag_triage.model import (
    Dag,
    Facts,
    Health,
    Instance,
    Outcome,
    Pool,
    Run,
    Snapshot,
    Task,
    Worker,
)

NOW = datetime(2026, 3, 10, 12, tzinfo=UTC)
DAY = timedelta(days=1)
RUN = ("dag", "run")
ALIVE, DEAD = Health(True, NOW), Health(False, NOW - timedelta(minutes=5))
#: What the lab kit knows of its own stack.
LOCAL = Facts("local", 32, all_task_limits=True)


def instance(state="scheduled", **fields):
    one = Instance(*RUN, "task", state, "pool", 1, 1, "default", "BashOperator", "host")
    return one._replace(**{"claimed": True, "later": "same", **fields})


def other(state="running", **fields):
    return instance(state, **{"task_id": "other", **fields})


def run(state="running", **fields):
    return Run(*RUN, state, "scheduled", NOW - DAY, NOW - DAY)._replace(**fields)


def dag(**fields):
    return replace(Dag(False, False, 16, 16, False), **fields)


def outcome(state="success", key=("dag", "earlier"), **tasks):
    ended = NOW - DAY if state in ("success", "failed") else None
    its_run = run(state, dag_id=key[0], run_id=key[1], ended_at=ended)
    return Outcome(its_run, {name: frozenset([each]) for name, each in tasks.items()})


def celery(processes=2, host="host", **fields):
    workers = [Worker(frozenset(["default"]), processes, host)]
    return replace(LOCAL, **{"executor": "celery", "workers": workers, **fields})


def snapshot(*instances, runs=(), this_dag=None, task=None, slots=8, deferred=False, **fields):
    """Each instance's run is running, unless `runs` has it."""
    keys = [one[:2] for one in instances]
    every = [*(run(dag_id=dag_id, run_id=run_id) for dag_id, run_id in keys), *runs]
    whole = Snapshot(
        version=(3, 3),
        now=NOW,
        runs={each.key: each for each in every},
        instances=instances,
        dags={each.dag_id: dag() for each in every} | {"dag": this_dag or dag()},
        pools={"pool": Pool(slots, deferred), "spare": Pool(-1, False)},
        scheduler=ALIVE,
        triggerer=ALIVE,
        facts=LOCAL,
        tasks={"dag": {"task": Task(**{"retry_delay": 300, **(task or {})})}},
    )
    return replace(whole, **fields)
