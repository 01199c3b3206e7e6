"""What `pools` says."""

import shlex
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from dag_triage import phrases
from dag_triage.history import UNLIMITED, History
from dag_triage.levels import Spread
from dag_triage.report import colours
from dag_triage.report.document import Command, Document, Heading, Paragraph, Part, Picture, Table
from dag_triage.usage import DRAWN, Holder, PoolUsage, Split, Usage

FORMAT = 1
HOLDERS_SHOWN = 6
#: With more short tasks than this, the suggested command would be too long to read.
MOVES_SHOWN = 6
_BLOCKS = " ▁▂▃▄▅▆▇█"
_COLUMNS = 60


def origin(history: History) -> str:
    period, runs = phrases.period(history.since, history.until), len(history.runs)
    return f"Airflow {history.release} at {history.url}, {period}: {phrases.count(runs, 'run')}."


def size(slots: int | None) -> str:
    return "unknown" if slots is None else "no limit" if slots == UNLIMITED else f"{slots:,}"


def waits(spread: Spread | None) -> list[str]:
    return [phrases.seconds(spread.median), phrases.seconds(spread.p95)] if spread else ["–", "–"]


def document(history: History, usage: Usage, source: Sequence[str]) -> Document:
    """`source` has the arguments with which another command would read the same history."""
    parts: list[Part] = [Paragraph(origin(history))]
    parts += [Paragraph(f"The export is incomplete. {gap}", True) for gap in history.gaps]
    if not usage.pools:
        parts.append(Paragraph("No task took a slot in this period. Export a longer one."))
        return Document("Use of the pools", parts)
    if to_split := [pool.name for pool in usage.pools if pool.split]:
        parts.append(Paragraph(f"Long tasks block short ones in {phrases.names(to_split)}.", True))
    columns = ["Pool", "Slots", "Peak", "Mean", "Full", "Tries", "Median wait", "p95 wait"]
    parts += [
        Table(columns, [_row(pool) for pool in usage.pools]),
        *map(Paragraph, _notes(history, usage)),
    ]
    for pool in usage.pools:
        parts += _section(pool, usage, source)
    return Document("Use of the pools", parts)


def as_json(history: History, usage: Usage) -> dict[str, Any]:
    def holder(each: Holder) -> dict[str, Any]:
        return each._asdict() | {"wait": each.wait and each.wait._asdict()}

    def names(holders: Sequence[Holder]) -> list[dict[str, str]]:
        return [{"dag_id": each.dag_id, "task_id": each.task_id} for each in holders]

    def pool(each: PoolUsage) -> dict[str, Any]:
        left_out = ("series", "overfull_share")
        split = each.split and {
            "short": names(each.split.short),
            "long": names(each.split.long),
            "blocked_tries": each.split.blocked,
            "long_share": each.split.long_share,
        }
        return {key: value for key, value in vars(each).items() if key not in left_out} | {
            "wait": each.wait and each.wait._asdict(),
            "holders": [holder(one) for one in each.holders],
            "split": split,
            "mean_slots_over_time": np.round(
                sum(each.series.holders, 0 * each.series.peak), 2
            ).tolist(),
        }

    return {
        "format": FORMAT,
        "airflow": {"url": history.url, "version": history.release},
        "start": phrases.iso(usage.start),
        "end": phrases.iso(usage.end),
        "gaps": history.gaps,
        "pools": [pool(each) for each in usage.pools],
        "unused_pools": usage.unused,
    }


def _row(pool: PoolUsage) -> list[str]:
    mark = "*" * bool(pool.uncertain_tries)
    full = "–" if pool.full_share is None else f"{pool.full_share:.0%}{mark}"
    use = [f"{pool.peak:,}{mark}", f"{pool.mean_slots:,.1f}{mark}", full]
    return [pool.name, size(pool.slots), *use, f"{pool.tries:,}", *waits(pool.wait)]


def _notes(history: History, usage: Usage) -> Iterator[str]:
    yield (
        f"These figures cover {phrases.period(usage.start, usage.end)}. Peak and mean are slots in "
        "use, and full is the share of that time with no free slot. 95% of the waits were no "
        "longer than the p95 wait. The sizes are those at the export. If a pool had another size "
        "then, pass --past-pool NAME=SLOTS."
    )
    if len(usage.pools) > 1:
        yield "The pools with the most waiting come first."
    if any(pool.uncertain_tries for pool in usage.pools):
        yield "* Uncertain: some tries were, or may have been, deferred or rescheduled."
    if history.is_airflow_2:
        yield "Airflow 2 does not record when a wait began, so these waits are estimates."
    if usage.unused:
        yield f"No task used {phrases.names(usage.unused)}."


def _section(pool: PoolUsage, usage: Usage, source: Sequence[str]) -> Iterator[Part]:
    yield Heading(pool.name)
    if pool.split:
        yield from _advice(pool, pool.split, source)
    if pool.tries:
        yield Picture(
            f"The slots in use and the waiting tries over time. The peak is {pool.peak} slots.",
            partial(_draw, pool, usage),
            _line(pool),
        )
        total = sum(each.slot_seconds for each in pool.holders) or 1
        rows = [
            [
                f"{each.dag_id}.{each.task_id}",
                f"{each.slot_seconds / total:.0%}",
                f"{each.tries:,}",
                phrases.seconds(each.seconds),
                *waits(each.wait),
            ]
            for each in pool.holders[:HOLDERS_SHOWN]
        ]
        if rest := pool.holders[HOLDERS_SHOWN:]:
            share, tries = sum(e.slot_seconds for e in rest) / total, sum(e.tries for e in rest)
            rows.append([f"{len(rest):,} more", f"{share:.0%}", f"{tries:,}", "", "", ""])
        columns = ["Held by", "Share", "Tries", "Median time", "Median wait", "p95 wait"]
        yield Table(columns, rows, [colours.HOLDERS[min(n, DRAWN)] for n in range(len(rows))])
    yield from map(Paragraph, _readings(pool))


def _advice(pool: PoolUsage, split: Split, source: Sequence[str]) -> Iterator[Part]:
    def named(holders: Sequence[Holder]) -> str:
        return phrases.names([f"{each.dag_id}.{each.task_id}" for each in holders], 3)

    yield Paragraph(
        f"Consider a split. {split.blocked:,} tries of short tasks ({named(split.short)}) waited "
        "for longer than they ran, with a median wait of "
        f"{phrases.seconds(split.blocked_wait.median)}. Meanwhile long tasks "
        f"({named(split.long)}) held {split.long_share:.0%} of the slots.",
        important=True,
    )
    widest = split.widest_short
    left = (pool.slots or 0) - widest
    if len(split.short) <= MOVES_SHOWN and left >= split.widest_other:
        new = f"{pool.name}_short"
        options = [f"--move={each.dag_id}:{each.task_id}={new}" for each in split.short]
        options += [f"--pool={new}={widest}", f"--pool={pool.name}={left}"]
        yield Paragraph("To try a split that keeps the total number of slots:")
        yield Command(shlex.join(["dag-triage", "replay", *source, *options]))


def _readings(pool: PoolUsage) -> Iterator[str]:
    if pool.is_overfull:
        yield (
            f"Up to {pool.peak} slots were in use, and the pool has {pool.slots}. It was probably "
            "larger then, so the figures that use its size are wrong. Pass --past-pool."
        )
    elif pool.slots is None:
        yield "The export does not have this pool's size. Pass it with --past-pool."
    elif pool.waits_with_room:
        yield (
            f"Tasks mostly waited while this pool had free slots. If its size was {pool.peak} "
            f"then, pass --past-pool {shlex.quote(f'{pool.name}={pool.peak}')}. Otherwise they "
            "waited for another limit, such as max_active_tasks or parallelism, and a larger pool "
            "would not help."
        )
    elif (pool.wait_for_pool_share or 0) >= 0.5:
        yield f"For {pool.wait_for_pool_share:.0%} of the waiting, the pool had too few free slots."
    if pool.uncertain_tries:
        yield (
            f"Uncertain: {phrases.seconds(pool.uncertain_slot_seconds)} of slot time, in "
            f"{pool.uncertain_tries:,} of the tries. They were, or may have been, deferred or "
            "rescheduled, and Airflow shows only their last period in a slot. That time is not "
            "counted as use. With include_deferred, a deferred try did hold its slots."
        )
    if pool.still_waiting:
        yield f"Tries that still waited at the export, and are not counted: {pool.still_waiting:,}."


def _line(pool: PoolUsage) -> str:
    """The mean use over time, in block characters."""
    use = np.sum(pool.series.holders, axis=0).reshape(_COLUMNS, -1).mean(axis=1)
    top = max(pool.peak, pool.slots or 0, 1)
    heights = np.ceil(np.clip(use / top, 0, 1).round(3) * (len(_BLOCKS) - 1)).astype(int)
    return f"  Use over time  |{''.join(_BLOCKS[n] for n in heights)}|  0 to {top:,} slots"


def _draw(pool: PoolUsage, usage: Usage) -> str:
    from dag_triage.report import plots  # matplotlib is slow to import

    return plots.pool(pool, usage.start, usage.end)
