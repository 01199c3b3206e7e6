"""Reads from Airflow's tables whether the scheduler has anything more that it may start."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import psycopg

from services.caller import Caller

#: The LocalExecutor's pipe holds about twice as many tasks. When it is full, the scheduler blocks.
_BACKLOG_THAT_FITS = 16

#: Airflow's default for max_dagruns_per_loop_to_schedule.
_RUNS_PER_LOOP = 20
#: These never call a resource, so nothing is gained by waiting for them to come to the gate.
_WAIT_ELSEWHERE = [
    *("ExternalTaskSensor", "TriggerDagRunOperator", "FileSensor"),
    *("DateTimeSensor", "DayOfWeekSensor", "TimeDeltaSensor", "TimeSensor", "WaitSensor"),
]

# One statement, so that every column describes the same instant.
_OBSERVE = """
WITH live_run AS (
    -- A backfill has a limit of its own. On Airflow 2 it is no work of the scheduler's.
    SELECT dag_run.*, coalesce(backfill.max_active_runs, dag.max_active_runs) AS max_active_runs,
           backfill.is_paused AS backfill_is_paused
    FROM dag_run JOIN dag USING (dag_id) LEFT JOIN backfill ON backfill.id = backfill_id
    WHERE state IN ('queued', 'running') AND run_after <= now()
      AND NOT (dag.is_paused OR is_stale) AND (run_type <> 'backfill' OR backfill_id IS NOT NULL)
), running_run AS (
    SELECT * FROM live_run WHERE state = 'running'
), examined_run AS (
    -- The other runs take turns, but a backfill's always come in the same order, and last.
    SELECT * FROM (
        SELECT *, row_number() OVER (ORDER BY backfill_id IS NOT NULL, id) AS place
        FROM running_run) ranked
    WHERE (backfill_id IS NULL OR place <= %(runs_per_loop)s)
      AND coalesce(logical_date <= now(), true)
)
SELECT
    (SELECT json_object_agg(id, json_build_array(dag_id, run_id, task_id, map_index, try_number))
     FROM task_instance WHERE state = 'running'),
    ARRAY(SELECT hostname FROM task_instance WHERE state = 'running'),
    ARRAY(SELECT queue FROM task_instance WHERE state = 'queued'),
    EXISTS (SELECT FROM examined_run WHERE last_scheduling_decision IS NULL)
    OR EXISTS (SELECT FROM live_run
               WHERE state = 'queued' AND backfill_is_paused IS NOT TRUE AND max_active_runs > (
        SELECT count(*) FROM running_run WHERE running_run.dag_id = live_run.dag_id
           AND running_run.backfill_id IS NOT DISTINCT FROM live_run.backfill_id)),
    (SELECT min(last_scheduling_decision) FROM examined_run),
    concat(
        (SELECT array_agg(counts ORDER BY counts) FROM (
            SELECT live_run.id, task_instance.state, count(*)
            FROM live_run JOIN task_instance USING (dag_id, run_id) GROUP BY 1, 2) counts),
        (SELECT array_agg((pool, slots, include_deferred) ORDER BY pool) FROM slot_pool)),
    now(),
    (SELECT json_agg(json_build_array(dag_id, run_id, task_id, map_index, try_number))
     FROM task_instance JOIN trigger ON trigger.id = trigger_id
     WHERE state = 'deferred' AND starts_with(classpath, 'airflow.providers.http.')),
    -- One that does not have to wait ends sooner than this, and may let other tasks start.
    ARRAY(SELECT id::text FROM task_instance WHERE state = 'running'
          AND operator = ANY(%(wait_elsewhere)s) AND start_date < now() - interval '2 seconds')
"""


@dataclass(frozen=True)
class Worker:
    """Where tasks run: a Celery worker, or the processes of one scheduler's LocalExecutor."""

    service: str
    processes: int
    #: None for a LocalExecutor, which takes no notice of queues.
    queues: Sequence[str] | None


@dataclass(frozen=True)
class Observation:
    #: The running tries, by the id of their row.
    tries: Mapping[str, Caller]
    #: A task or a run is on its way to running.
    starting: bool
    #: The scheduler has looked at every running DAG run since this time. None if it has no say.
    examined_at: datetime | None
    #: Differs whenever a task changes state or a pool changes size.
    summary: str
    now: datetime
    #: The tries for which the triggerer is making an HTTP request, or is about to.
    deferred: frozenset[Caller] = frozenset()
    #: The running tries that wait for another DAG or for a time.
    waiting: frozenset[Caller] = frozenset()

    @property
    def running(self) -> set[Caller]:
        return set(self.tries.values())

    @property
    def idle(self) -> bool:
        """No task can come to the gate."""
        return not (self.tries or self.starting or self.deferred)


async def observe(connection: psycopg.AsyncConnection, workers: Sequence[Worker]) -> Observation:
    constants = {"runs_per_loop": _RUNS_PER_LOOP, "wait_elsewhere": _WAIT_ELSEWHERE}
    [row] = await (await connection.execute(_OBSERVE, constants)).fetchall()
    tasks, hosts, queues, starting, examined_at, summary, now, deferred, elsewhere = row
    running = {key: Caller(*task) for key, task in (tasks or {}).items()}
    free = [each for each in workers if hosts.count(f"{each.service}.localhost") < each.processes]
    # A queued task is on its way only if a worker with a free process will take it.
    starting |= any(each.queues is None or q in each.queues for each in free for q in queues)
    local = any(each.queues is None for each in workers)
    if local and not free and len(queues) > _BACKLOG_THAT_FITS:
        # The scheduler may be blocked until a worker comes free, so it cannot be waited for.
        starting, examined_at = False, None
    callers = frozenset(Caller(*task) for task in deferred or ())
    waiting = frozenset(running[key] for key in elsewhere)
    return Observation(running, starting, examined_at, summary, now, callers, waiting)
