"""How each pool was used: how full it was, who held it, who waited, and whether to split it."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dag_triage import steps
from dag_triage.history import UNLIMITED, History, Try
from dag_triage.levels import Level, Numbers, Spread, level, spread

#: The history is drawn in so many equal periods.
BINS = 240
#: The holders that a picture tells apart.
DRAWN = 3
#: A long task takes at least so many times as long as a short one.
LONG = 4
#: A split is advised if at least so many short tries, and this share of them, were blocked.
FEWEST_BLOCKED, BLOCKED_SHARE = 3, 0.1
#: A sensor that was scheduled so long after it was ready may have poked in between.
POKE_SECONDS = 3
#: A shorter wait is the scheduler's own reaction time.
NOTICEABLE_SECONDS = 3
_NAN = float("nan")

TaskName = tuple[str, str]


class Holder(NamedTuple):
    dag_id: str
    task_id: str
    tries: int
    slot_seconds: float
    #: The median time for which a try held its slots.
    seconds: float
    wait: Spread | None


class Split(NamedTuple):
    short: Sequence[Holder]
    long: Sequence[Holder]
    #: The short tries that waited for longer than they ran, mostly for a full pool.
    blocked: int
    blocked_wait: Spread
    #: The share of the pool's slots that the long tasks held during those waits.
    long_share: float
    #: The most slots that a short try takes, and that any other takes.
    widest_short: int
    widest_other: int


class Series(NamedTuple):
    """For each of the BINS periods."""

    #: The mean slots of each of the first DRAWN holders, and then of all the others.
    holders: Sequence[Numbers]
    uncertain: Numbers
    peak: Numbers
    #: The most tries that waited at once.
    waiting: Numbers


@dataclass(frozen=True)
class PoolUsage:
    name: str
    #: None if the pool no longer exists.
    slots: int | None
    tries: int
    peak: int
    mean_slots: float
    #: The shares of the period in which no slot was free, and in which more were in use than exist.
    full_share: float | None
    overfull_share: float | None
    wait: Spread | None
    wait_seconds: float
    #: The share of those seconds in which the pool had too few free slots for the try.
    wait_for_pool_share: float | None
    still_waiting: int
    #: The tries that were, or may have been, deferred or rescheduled, and that time × their slots.
    uncertain_tries: int
    uncertain_slot_seconds: float
    #: The largest first.
    holders: Sequence[Holder]
    split: Split | None
    series: Series

    @property
    def is_overfull(self) -> bool:
        """It was larger then. A short overlap can come from two clocks, and does not count."""
        return (self.overfull_share or 0) > 0.05 * (self.full_share or 0)

    @property
    def waits_with_room(self) -> bool:
        """Tasks waited noticeably, and mostly while the pool had enough free slots."""
        share = self.wait_for_pool_share
        return bool(self.wait and self.wait.p95 > NOTICEABLE_SECONDS and (share or 0) < 0.5)


@dataclass(frozen=True)
class Usage:
    start: float
    end: float
    #: Those with the most waiting come first.
    pools: Sequence[PoolUsage]
    unused: Sequence[str]


class _Tries(NamedTuple):
    """A column for each fact. A time that does not apply is NaN."""

    task: Numbers
    slots: Numbers
    waiting_since: Numbers
    queued: Numbers
    end: Numbers
    uncertain_from: Numbers
    uncertain_until: Numbers


def of_pools(history: History, sizes: Mapping[str, int]) -> Usage:
    """`sizes` are those that the pools had during the history."""
    rows: dict[str, array[float]] = defaultdict(lambda: array("d"))
    names: dict[str, dict[TaskName, int]] = defaultdict(dict)
    for run, its_steps in steps.of_runs(history):
        for step in its_steps:
            if (attempt := step.attempt) and attempt.queued is not None:
                known = names[attempt.pool]
                task = known.setdefault((run.dag_id, attempt.task_id), len(known))
                rows[attempt.pool].extend((task, attempt.slots, *_times(step, attempt)))
    waiting = Counter(
        each.pool for run in history.runs for each in run.tries if each.state == "scheduled"
    )
    columns = {
        name: _Tries(*np.array(rows.get(name, ()), float).reshape(-1, len(_Tries._fields)).T)
        for name in {*rows, *waiting}
    }
    used = [each for each in columns.values() if len(each.task)]
    starts = [np.nanmin([t.waiting_since, t.queued, t.uncertain_from]) for t in used]
    # Before `since`, the file has only the runs that lasted until then.
    start = float(max(history.since, min(starts, default=history.since)))
    end = float(max([start + 1, *(np.nanmax([t.end, t.uncertain_until]) for t in used)]))
    edges = np.linspace(start, end, BINS + 1)
    pools = [
        _of_pool(name, sizes.get(name), tries, list(names[name]), waiting[name], edges)
        for name, tries in columns.items()
    ]
    pools.sort(key=lambda pool: (-pool.wait_seconds, pool.name))
    return Usage(start, end, pools, sorted(history.pools.keys() - columns.keys()))


def _times(step: steps.Step, attempt: Try) -> tuple[float, ...]:
    """The last five columns."""
    queued, start = attempt.queued or 0, attempt.start or 0
    if attempt.was_resumed:
        # Only its last period is known. Before that it had no slot for most of the time.
        since = _NAN if attempt.scheduled is None else min(attempt.scheduled, queued)
        return since, queued, max(step.end, queued), start, attempt.scheduled or queued
    if attempt.state in ("deferred", "up_for_reschedule", "awaiting_input"):
        return step.waiting_since, queued, max(start, queued), start, step.end
    # Airflow 3 shows only the last poke of a rescheduled sensor.
    poked = attempt.is_sensor and step.waiting_since - step.ready > POKE_SECONDS
    unknown = (step.ready, step.waiting_since) if poked else (_NAN, _NAN)
    return step.waiting_since, queued, max(step.end, queued), *unknown


def _of_pool(
    name: str,
    size: int | None,
    tries: _Tries,
    names: Sequence[TaskName],
    still_waiting: int,
    edges: Numbers,
) -> PoolUsage:
    in_use, period = level(tries.queued, tries.end, tries.slots), edges[[0, -1]]
    waited, unsure = ~np.isnan(tries.waiting_since), ~np.isnan(tries.uncertain_from)
    waits = (tries.queued - tries.waiting_since)[waited]
    uncertain = level(
        tries.uncertain_from[unsure], tries.uncertain_until[unsure], tries.slots[unsure]
    )
    holders = _holders(tries, names)
    ranked = sorted(range(len(holders)), key=lambda task: -holders[task].slot_seconds)
    groups = [tries.task == task for task in ranked[:DRAWN]]
    groups += [~np.isin(tries.task, ranked[:DRAWN])] * (len(ranked) > DRAWN)
    waiting = level(tries.waiting_since[waited], tries.queued[waited], np.ones(len(waits)))
    limit = None if size is None or size == UNLIMITED else size
    for_pool = None if limit is None else _seconds_without_room(tries, in_use, limit)
    return PoolUsage(
        name=name,
        slots=size,
        tries=len(tries.task),
        peak=_peak(in_use),
        mean_slots=float(in_use.means(period)[0]),
        full_share=None if limit is None else float(in_use.above(limit - 1).means(period)[0]),
        overfull_share=None if limit is None else float(in_use.above(limit).means(period)[0]),
        wait=spread(waits),
        wait_seconds=float(waits.sum()),
        wait_for_pool_share=(
            None if for_pool is None or not waits.sum() else float(for_pool.sum() / waits.sum())
        ),
        still_waiting=still_waiting,
        uncertain_tries=int(unsure.sum()),
        uncertain_slot_seconds=float(
            np.nansum((tries.uncertain_until - tries.uncertain_from) * tries.slots)
        ),
        holders=[holders[task] for task in ranked],
        split=_split(tries, holders, for_pool, limit) if limit and for_pool is not None else None,
        series=Series(
            [level(tries.queued[g], tries.end[g], tries.slots[g]).means(edges) for g in groups],
            uncertain.means(edges),
            in_use.peaks(edges),
            waiting.peaks(edges),
        ),
    )


def _peak(in_use: Level) -> int:
    """Two clocks can make one try overlap the next for a moment, which is not a peak."""
    if len(in_use.times) < 2:
        return 0
    seconds = np.bincount(in_use.values[:-1].round().astype(int), np.diff(in_use.times))
    at_or_above = np.cumsum(seconds[::-1])[::-1]
    return int(np.flatnonzero(at_or_above >= min(0.2, at_or_above[1:].max(initial=0)))[-1])


def _holders(tries: _Tries, names: Sequence[TaskName]) -> list[Holder]:
    held, waits = tries.end - tries.queued, tries.queued - tries.waiting_since
    order = np.argsort(tries.task, kind="stable")
    rows = np.split(order, np.flatnonzero(np.diff(tries.task[order])) + 1) if names else []
    return [
        Holder(
            *name,
            tries=len(own),
            slot_seconds=float((held[own] * tries.slots[own]).sum()),
            seconds=float(np.median(held[own])),
            wait=spread(waits[own][~np.isnan(waits[own])]),
        )
        for name, own in zip(names, rows, strict=True)
    ]


def _seconds_without_room(tries: _Tries, in_use: Level, size: int) -> Numbers:
    """For each try, the part of its wait in which the pool could not have taken it."""
    seconds = np.zeros(len(tries.task))
    for slots in np.unique(tries.slots):
        own = (tries.slots == slots) & ~np.isnan(tries.waiting_since)
        full = in_use.above(size - slots)
        seconds[own] = full.area_until(tries.queued[own]) - full.area_until(
            tries.waiting_since[own]
        )
    return seconds


def _split(tries: _Tries, holders: Sequence[Holder], for_pool: Numbers, size: int) -> Split | None:
    """Tries several limits between short and long, and takes the one that explains most waiting."""
    if not holders:
        return None
    typical = np.array([each.seconds for each in holders])
    own_typical, waits = typical[tries.task.astype(int)], tries.queued - tries.waiting_since
    delayed = (waits > tries.end - tries.queued) & (for_pool > waits / 2)
    best, most = None, 0.0
    for limit in np.unique(np.percentile(typical, range(0, 100, 10), method="inverted_cdf")):
        short, long = own_typical <= limit, own_typical > LONG * limit
        blocked = short & delayed
        if blocked.sum() < max(FEWEST_BLOCKED, BLOCKED_SHARE * short.sum()):
            continue
        held_by_long = level(tries.queued[long], tries.end[long], tries.slots[long])
        slot_seconds = held_by_long.area(tries.waiting_since[blocked], tries.queued[blocked])
        share, blocked_wait = slot_seconds / size / waits[blocked].sum(), spread(waits[blocked])
        if share >= 0.5 and slot_seconds > most and blocked_wait:
            ranked = sorted(holders, key=lambda each: -each.slot_seconds)
            shorter = [each for each in ranked if each.seconds <= limit]
            longer = [each for each in ranked if each.seconds > LONG * limit]
            widths = (int(tries.slots[each].max()) for each in (short, ~short))
            figures = int(blocked.sum()), blocked_wait, float(min(share, 1))
            best = Split(shorter, longer, *figures, *widths)
            most = slot_seconds
    return best
