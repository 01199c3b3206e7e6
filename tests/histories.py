"""Histories for tests, made by a plain and slow scheduler that shares no code with the replay."""

import json
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import count

from dag_triage.sources import history_file

ZERO = datetime(2026, 3, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Job:
    task_id: str
    seconds: int = 10
    after: tuple[str, ...] = ()
    pool: str = "db"
    slots: int = 1
    priority: int = 1
    #: The number of instances, if it is mapped.
    mapped: int = 0
    failures: int = 0
    retry_delay: int = 5
    #: max_active_tis_per_dag.
    cap: int | None = None


@dataclass(frozen=True)
class Workflow:
    dag_id: str
    jobs: tuple[Job, ...]
    #: The second at which each of its runs is triggered.
    runs: tuple[int, ...] = (0,)
    max_active_tasks: int = 16
    max_active_runs: int = 16


@dataclass(eq=False)
class _Run:
    dag: Workflow
    number: int
    due: int
    start: int | None = None
    end: int | None = None
    instances: list = field(default_factory=list)


@dataclass(eq=False)
class _Instance:
    run: _Run
    job: Job
    index: int
    #: Each is the seconds scheduled, queued and ended.
    tries: list = field(default_factory=list)
    since: int | None = None

    def is_running(self, now):
        return bool(self.tries) and self.tries[-1][2] > now

    def is_done(self, now):
        return len(self.tries) > self.job.failures and not self.is_running(now)

    def is_ready(self, now):
        if self.tries:
            return len(self.tries) <= self.job.failures and (
                self.tries[-1][2] + self.job.retry_delay <= now
            )
        upstream = (each for each in self.run.instances if each.job.task_id in self.job.after)
        return self.run.start is not None and all(each.is_done(now) for each in upstream)


def schedule(dags, pools, *, parallelism=10**6, airflow="3.3.2"):
    """Every run, after a scheduler with no latency has looked once in each second."""
    runs = [_Run(dag, n, due) for dag in dags for n, due in enumerate(sorted(dag.runs))]
    for run in runs:
        for job in run.dag.jobs:
            run.instances += [_Instance(run, job, n) for n in range(job.mapped) or [-1]]
    everything = [each for run in runs for each in run.instances]

    def limits(one):
        dag, job = one.run.dag, one.job
        return {
            ("pool", job.pool): (job.slots, pools[job.pool]),
            ("executor",): (1, parallelism),
            ("dag", dag.dag_id if airflow < "3" else one.run): (1, dag.max_active_tasks),
            ("task", dag.dag_id, job.task_id): (1, job.cap or 10**6),
        }

    for now in count():
        for run in runs:
            if run.start is not None and run.end is None:
                run.end = now if all(each.is_done(now) for each in run.instances) else None
        if all(run.end is not None for run in runs):
            return runs
        for run in runs:
            active = [r for r in runs if r.dag is run.dag and r.start is not None and not r.end]
            if run.start is None and run.due <= now and len(active) < run.dag.max_active_runs:
                run.start = now
        used = Counter()
        for one in everything:
            if one.is_running(now):
                used.update({key: amount for key, (amount, _) in limits(one).items()})
        ready = [one for one in everything if one.is_ready(now)]
        for one in sorted(ready, key=lambda one: (-one.job.priority, one.run.number, one.index)):
            one.since = now if one.since is None else one.since
            if all(used[key] + amount <= size for key, (amount, size) in limits(one).items()):
                used.update({key: amount for key, (amount, _) in limits(one).items()})
                one.tries.append((one.since, now, now + one.job.seconds))
                one.since = None


def at(second):
    return None if second is None else (ZERO + timedelta(seconds=second)).isoformat()


def lines(dags, pools, *, airflow="3.3.2", **options):
    """The history file of those runs, as a list of objects."""
    runs = schedule(dags, pools, airflow=airflow, **options)
    period = {"since": at(-60), "until": at(max(run.end for run in runs) + 60)}
    found = [
        {"type": "history", "format": 1, "url": "http://airflow/", "airflow": airflow, **period}
    ]
    found += [_dag(dag) for dag in dags]
    for run in runs:
        tries = [
            _try(one, number, times, airflow)
            for one in run.instances
            for number, times in enumerate(one.tries, 1)
        ]
        ids = {"dag_id": run.dag.dag_id, "run_id": f"run_{run.number}"}
        times = {"due": at(run.due), "start": at(run.start), "end": at(run.end)}
        fields = {"state": "success", "run_type": "manual", "logical_date": at(run.number)}
        found += [each | ids for each in tries]
        found.append({"type": "run", **ids, **fields, **times, "tries": len(tries)})
    found += [
        {"type": "pool", "name": name, "slots": slots, "include_deferred": False}
        for name, slots in pools.items()
    ]
    return [*found, {"type": "end", "runs": len(runs), "gaps": []}]


def write(path, objects):
    path.write_text("".join(f"{json.dumps(each)}\n" for each in objects))
    return path


def read(folder, objects):
    return history_file.read(write(folder / "history.jsonl", objects))


def of_type(objects, kind, **fields):
    return [each for each in objects if each["type"] == kind and fields.items() <= each.items()]


def _dag(dag):
    tasks = {
        job.task_id: {
            "downstream": [other.task_id for other in dag.jobs if job.task_id in other.after],
            "trigger_rule": "all_success",
            "depends_on_past": False,
            "wait_for_downstream": False,
            "retry_delay": job.retry_delay,
            "backs_off": False,
            "is_mapped": bool(job.mapped),
        }
        for job in dag.jobs
    }
    return {
        "type": "dag",
        "dag_id": dag.dag_id,
        "max_active_tasks": dag.max_active_tasks,
        "max_active_runs": dag.max_active_runs,
        "has_task_limits": any(job.cap for job in dag.jobs),
        "tasks": tasks,
    }


def _try(one, number, times, airflow):
    scheduled, queued, end = map(at, times)
    return {
        "type": "try",
        "task_id": one.job.task_id,
        "map_index": one.index,
        "try_number": number,
        "state": "failed" if number <= one.job.failures else "success",
        "pool": one.job.pool,
        "pool_slots": one.job.slots,
        "priority": one.job.priority,
        "operator": "BashOperator",
        "scheduled": scheduled if airflow >= "3" else None,
        "queued": queued,
        "start": queued,
        "end": end,
    }
