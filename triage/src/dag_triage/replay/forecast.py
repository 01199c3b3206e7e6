"""Replays a history unchanged to measure the error, and then with the changes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dag_triage.errors import TriageError
from dag_triage.history import UNLIMITED, History
from dag_triage.levels import Numbers, Spread, level, spread
from dag_triage.replay import caveats
from dag_triage.replay.plan import Plan
from dag_triage.replay.question import Question, past_sizes, require_known
from dag_triage.replay.simulation import simulate

#: No prediction is made if the baseline's errors add up to more than this share of the real times,
MAX_ERROR = 0.1
#: or if more than that share of the runs is wrong by this share and by this many seconds.
FAR_OFF, FAR_OFF_SECONDS = 0.25, 3

Choice = NDArray[np.bool_]


class RunForecast(NamedTuple):
    dag_id: str
    run_id: str
    actual_seconds: float
    baseline_seconds: float
    #: None if the replay refused to predict.
    predicted_seconds: float | None


class Accuracy(NamedTuple):
    """Of the baseline, for the runs that use a changed pool. With no change, for all the runs."""

    runs: int
    error: float
    far_off: int
    worst: RunForecast

    @property
    def is_enough(self) -> bool:
        return self.error <= MAX_ERROR and self.far_off <= MAX_ERROR * self.runs


class PoolState(NamedTuple):
    slots: int
    peak: int
    wait: Spread | None


class PoolForecast(NamedTuple):
    name: str
    #: None for a new pool.
    baseline: PoolState | None
    predicted: PoolState


class SweepPoint(NamedTuple):
    pool: PoolState
    #: Of the runs that use the pool.
    run_seconds: Spread | None


@dataclass(frozen=True)
class Forecast:
    question: Question
    runs: Sequence[RunForecast]
    accuracy: Accuracy
    latency: float
    #: What the prediction assumes. After a refusal, what may have caused the error.
    notes: Sequence[str]
    pools: Sequence[PoolForecast] = ()
    sweep: Sequence[SweepPoint] = ()
    #: The size of the swept pool during the history, if it existed.
    swept_from: int | None = None


class _Replay:
    """One simulation, with its figures."""

    def __init__(self, plan: Plan, pools: Sequence[str], sizes: Mapping[str, int], asked: Question):
        self._plan, self._pools, self._sizes = plan, pools, sizes
        outcome = simulate(plan, pools, sizes, asked.facts)
        self._queued = np.asarray(outcome.queued)
        self._waits = self._queued - np.asarray(outcome.waiting_since)
        self._kinds = np.array(plan.kind)
        #: For each run.
        self.seconds: Numbers = np.asarray(outcome.ends) - [r.arrival.time for r in plan.runs]
        if np.isnan(self.seconds).any():
            stuck = plan.runs[int(np.flatnonzero(np.isnan(self.seconds))[0])].run
            raise TriageError(
                f"In the replay, the run {stuck.run_id} of {stuck.dag_id} never ends. Check that "
                "no limit is 0. Otherwise its graph in the file has a cycle, so export it again."
            )

    def pool(self, name: str) -> PoolState:
        own = self._nodes_in([name])
        slots = np.array([work.slots for work in self._plan.kinds], float)[self._kinds[own]]
        ends = self._queued[own] + np.asarray(self._plan.hold)[own]
        peak = level(self._queued[own], ends, slots).values.max(initial=0)
        return PoolState(self._sizes[name], int(peak), spread(self._waits[own]))

    def runs_in(self, pools: Sequence[str]) -> Choice:
        """Whether each run has a task in one of the pools."""
        runs = np.array(self._plan.run, int)[self._nodes_in(pools)]
        return np.bincount(runs, minlength=len(self._plan.runs)) > 0

    def _nodes_in(self, pools: Sequence[str]) -> Choice:
        return np.isin(self._kinds, [n for n, name in enumerate(self._pools) if name in pools])


def forecast(history: History, asked: Question) -> Forecast:
    known = past_sizes(history, asked.past_sizes)
    plan = Plan(history, limit_start_up=bool(asked.facts.parallelism))
    whole = np.array([each.arrival.is_whole for each in plan.runs], bool)
    if not (whole.any() and plan.kinds):
        raise TriageError(
            "The history has no finished run with a task that took a slot. Export a longer period."
        )
    before, after = [work.pool for work in plan.kinds], _moved(plan, asked)
    # A pool that is gone, closed or too small for its tasks had another size then.
    unknown = {w.pool for w in plan.kinds if not _fits(w.slots, known.get(w.pool, 0))}
    sizes = known | dict.fromkeys(unknown, UNLIMITED)
    _require_possible(plan, before, asked.past_sizes, "--past-pool")
    _require_known_names(plan, after, sizes, asked)
    _require_possible(plan, after, sizes | dict(asked.sizes), "--pool")
    if sweep := asked.sweep:
        _require_possible(plan, after, {sweep.pool: sweep.sizes[0]}, "--sweep")

    baseline = _Replay(plan, before, sizes, asked)
    moves = [(old, new) for old, new in zip(before, after, strict=True) if old != new]
    changed = {*asked.sizes, *(name for pair in moves for name in pair)}
    affected = whole & baseline.runs_in([*changed, *([sweep.pool] if sweep else [])])
    actual = [(each.run.end or 0) - each.arrival.time for each in plan.runs]

    def rows(chosen: Choice, predicted: _Replay | None) -> list[RunForecast]:
        return [
            RunForecast(
                *plan.runs[n].run[:2],
                actual[n],
                float(baseline.seconds[n]),
                None if predicted is None else float(predicted.seconds[n]),
            )
            for n in np.flatnonzero(chosen).tolist()
        ]

    accuracy = _accuracy(rows(affected if affected.any() else whole, None))
    notes = caveats.of_history(plan, sorted(unknown))
    if not accuracy.is_enough:
        notes = [*caveats.causes_of_error(plan, known, asked.facts), *notes]
        return Forecast(asked, rows(whole, None), accuracy, plan.latency, notes)

    sizes = {**sizes, **asked.sizes}
    predicted = baseline
    if changed:
        # A new pool that only the sweep gives a size to starts with the first of those.
        sizes = ({sweep.pool: sweep.sizes[0]} if sweep else {}) | sizes
        predicted = _Replay(plan, after, sizes, asked)
    pools = [
        PoolForecast(name, baseline.pool(name) if name in before else None, predicted.pool(name))
        for name in sorted(changed)
    ]
    points = []
    peaks = [(each.name, each.predicted.peak) for each in pools]
    if sweep:
        for size in sweep.sizes:
            replay = _Replay(plan, after, sizes | {sweep.pool: size}, asked)
            seconds = replay.seconds[whole & replay.runs_in([sweep.pool])]
            points.append(SweepPoint(replay.pool(sweep.pool), spread(seconds)))
        peaks.append((sweep.pool, points[-1].pool.peak))
    higher = {n: (baseline.pool(n).peak, peak) for n, peak in peaks if n in before}
    notes = [*caveats.of_prediction(plan, higher, asked.facts), *notes]
    swept_from = known.get(sweep.pool) if sweep and sweep.pool in before else None
    runs = rows(whole, predicted)
    return Forecast(asked, runs, accuracy, plan.latency, notes, pools, points, swept_from)


def _accuracy(runs: Sequence[RunForecast]) -> Accuracy:
    errors = [abs(run.baseline_seconds - run.actual_seconds) for run in runs]
    far_off = sum(
        error > max(FAR_OFF * run.actual_seconds, FAR_OFF_SECONDS)
        for error, run in zip(errors, runs, strict=True)
    )
    total = sum(run.actual_seconds for run in runs)
    worst = runs[errors.index(max(errors))]
    return Accuracy(len(runs), sum(errors) / max(total, 1e-6), far_off, worst)


def _moved(plan: Plan, asked: Question) -> list[str]:
    """The pool of each kind of work. A later move wins."""
    pools = [work.pool for work in plan.kinds]
    for move in asked.moves:
        if not (found := [n for n, work in enumerate(plan.kinds) if move.covers(*work[:2])]):
            names = {f"{work.dag_id}:{work.task_id}" for work in plan.kinds}
            require_known(f"{move.dag_id}:{move.task_id}", names, "--move matches no task:")
        for n in found:
            pools[n] = move.pool
    return pools


def _require_known_names(
    plan: Plan, pools: Sequence[str], sizes: Mapping[str, int], asked: Question
) -> None:
    named = [*asked.sizes, *([asked.sweep.pool] if asked.sweep else [])]
    for name in named:
        require_known(name, {*pools, *(w.pool for w in plan.kinds)}, "No task has used the pool")
    if missing := set(pools) - {*sizes, *named}:
        raise TriageError(f"{min(missing)} is a new pool. Give it a size: --pool {min(missing)}=N.")
    tasks = {f"{work.dag_id}:{work.task_id}" for work in plan.kinds}
    for dag_id, task_id, _ in asked.facts.task_limits:
        require_known(f"{dag_id}:{task_id}", tasks, "The history has no task")


def _require_possible(
    plan: Plan, pools: Sequence[str], sizes: Mapping[str, int], option: str
) -> None:
    for work, name in sorted(zip(plan.kinds, pools, strict=True), key=lambda each: -each[0].slots):
        if name in sizes and not _fits(work.slots, sizes[name]):
            raise TriageError(
                f"{work.dag_id}.{work.task_id} takes {work.slots} of the slots of {name}. In a "
                f"pool of {sizes[name]} it would never start. Give {option} {work.slots} or more."
            )


def _fits(slots: int, size: int) -> bool:
    return size == UNLIMITED or slots <= size
