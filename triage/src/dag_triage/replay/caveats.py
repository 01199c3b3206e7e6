"""Sentences about what a replay assumes, and about why its baseline may be wrong."""

import shlex
from collections.abc import Iterator, Mapping, Sequence

from dag_triage import phrases, usage
from dag_triage.history import UNKNOWN_DAG
from dag_triage.model import Facts
from dag_triage.replay.plan import Plan

FIXED_DURATIONS = (
    "Each try keeps the duration that it had. That is false once the resource is saturated: more "
    "slots then make each task slower, and fewer slots make it faster."
)
#: Runs of these types are started by another run, which the replay may move.
_CAUSED = ("asset_triggered", "dataset_triggered", "operator_triggered")
HINTS = 3


def of_prediction(plan: Plan, peaks: Mapping[str, tuple[int, int]], facts: Facts) -> Iterator[str]:
    """`peaks` has the most slots in use in each changed pool, before and after."""
    yield FIXED_DURATIONS
    for name, (before, after) in peaks.items():
        if after > before:
            yield (
                f"{name} had at most {phrases.count(before, 'slot')} in use, and the replay uses "
                f"up to {after}. The history cannot show whether its resource can take that load."
            )
    if not facts.parallelism:
        yield "The executor is taken to have no limit. Give its limit with --parallelism."
    yield from _task_limits(plan, facts)
    runs = [each.run for each in plan.runs]
    if waiting := {
        f"{run.dag_id}.{each.task_id}"
        for run in runs
        for each in run.tries
        if each.was_resumed or each.is_sensor
    }:
        yield (
            f"These are sensors or were deferred: {phrases.names(waiting, HINTS)}. Each waits for "
            "as long as it did, even if the replay starts it at another time. Their use of slots "
            "before their last period is not known."
        )
    if caused := {run.dag_id for run in runs if run.run_type in _CAUSED}:
        yield (
            f"The runs of {phrases.names(caused, HINTS)} start when they did, even if the runs "
            "that triggered them end at another time."
        )


def of_history(plan: Plan, unknown_pools: Sequence[str]) -> list[str]:
    history, notes = plan.history, list(plan.history.gaps)
    if left_out := sum(not each.arrival.is_whole for each in plan.runs):
        notes.append(
            f"Runs that are unfinished or were cleared get no prediction: {left_out:,}. Their "
            "tries still take slots."
        )
    if unknown_pools:
        notes.append(
            f"The past size of {phrases.names(unknown_pools)} is not known, so it is taken to have "
            "no limit. Give it with --past-pool."
        )
    if changed := {
        work.dag_id
        for work in plan.kinds
        if work.task_id not in (history.dags.get(work.dag_id, UNKNOWN_DAG).tasks or ())
    }:
        notes.append(
            f"Some tasks are no longer in {phrases.names(changed, HINTS)}, so their dependencies "
            "are not known. They become ready when they did."
        )
    return notes


def causes_of_error(plan: Plan, sizes: Mapping[str, int], facts: Facts) -> Iterator[str]:
    """Those that the history gives some evidence for come first."""
    suspects = [
        pool
        for pool in usage.of_pools(plan.history, sizes).pools
        if pool.peak and pool.slots != pool.peak and (pool.is_overfull or pool.waits_with_room)
    ]
    for pool in suspects[:HINTS]:
        seen = "although its tasks waited" if not pool.is_overfull else "which is above its size"
        yield (
            f"{pool.name} had at most {phrases.count(pool.peak, 'slot')} in use, {seen}. If that "
            f"was its size then, pass --past-pool {shlex.quote(f'{pool.name}={pool.peak}')}."
        )
    if not facts.parallelism:
        yield "If tasks waited for the executor, give its limit with --parallelism."
    yield from _task_limits(plan, facts)
    yield (
        "The replay also fails if a size or a limit changed during the period, a DAG was paused, "
        "the scheduler was down, or this user may not see every DAG. Then export a shorter period."
    )


def _task_limits(plan: Plan, facts: Facts) -> Iterator[str]:
    given = {dag_id for dag_id, *_ in facts.task_limits}
    if dags := {name for name, dag in plan.history.dags.items() if dag.has_task_limits} - given:
        yield (
            f"Some tasks of {phrases.names(dags, HINTS)} have a limit that the REST API does not "
            "show. Give it with --max-active-tis-per-dag or --max-active-tis-per-dagrun."
        )
