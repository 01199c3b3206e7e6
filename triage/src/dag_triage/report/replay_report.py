"""What `replay` says. Its own error always comes before its prediction."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from dag_triage import phrases
from dag_triage.history import History
from dag_triage.replay.forecast import FAR_OFF, MAX_ERROR, Forecast, PoolState, RunForecast
from dag_triage.report.document import Document, Heading, Items, Paragraph, Part, Picture, Table
from dag_triage.report.pools_report import origin, size, waits

FORMAT = 1
DAGS_SHOWN = 20
_BAR = 24


def document(history: History, found: Forecast) -> Document:
    has_change = bool(found.pools)
    parts: list[Part] = [Paragraph(origin(history)), Heading("The replay with nothing changed")]
    parts += _accuracy(found)
    if has_change:
        parts += [Heading("The prediction"), _pools(found)]
    parts += _dags(found.runs, has_change=has_change)
    parts.append(
        Picture(
            "For each run, the replayed time against the real time.",
            partial(_draw_runs, found.runs, has_change),
        )
    )
    if found.sweep:
        parts += _sweep(found)
    title = "What it assumes" if found.accuracy.is_enough else "What may cause the error"
    parts += [Heading(title), Items(found.notes)]
    return Document("Replay of the history", parts)


def as_json(history: History, found: Forecast) -> dict[str, Any]:
    def state(pool: PoolState | None) -> dict[str, Any] | None:
        return pool and pool._asdict() | {"wait": pool.wait and pool.wait._asdict()}

    accuracy = found.accuracy
    return {
        "format": FORMAT,
        "airflow": {"url": history.url, "version": history.release},
        "refused": not accuracy.is_enough,
        "baseline": {"runs": accuracy.runs, "error": accuracy.error, "far_off": accuracy.far_off},
        "latency_seconds": found.latency,
        "notes": found.notes,
        "runs": [run._asdict() for run in found.runs],
        "pools": [
            {
                "name": each.name,
                "baseline": state(each.baseline),
                "predicted": state(each.predicted),
            }
            for each in found.pools
        ],
        "sweep": [
            {**(state(pool) or {}), "run_seconds": seconds and seconds._asdict()}
            for pool, seconds in found.sweep
        ],
    }


def _accuracy(found: Forecast) -> Iterator[Part]:
    accuracy, worst = found.accuracy, found.accuracy.worst
    which = " that the change affects" * (accuracy.runs < len(found.runs))
    yield Paragraph(
        f"Its error is {accuracy.error:.1%} of the real time, over "
        f"{phrases.count(accuracy.runs, 'run')}{which}. Runs that are wrong by more than "
        f"{FAR_OFF:.0%}: {accuracy.far_off:,}. The largest error is in {worst.dag_id}: "
        f"{phrases.seconds(worst.baseline_seconds)} for a run that took "
        f"{phrases.seconds(worst.actual_seconds)}."
    )
    if not accuracy.is_enough:
        yield Paragraph(
            f"No prediction is made, because the replay cannot reproduce this history. It needs an "
            f"error of {MAX_ERROR:.0%} or less, and at most {MAX_ERROR:.0%} of the runs may be "
            f"wrong by more than {FAR_OFF:.0%}.",
            important=True,
        )


def _pools(found: Forecast) -> Table:
    def figures(pool: PoolState) -> list[str]:
        return [size(pool.slots), f"{pool.peak:,}", *waits(pool.wait)]

    rows = [
        [name + " (new)" * (old is None), *map(_change, figures(old or new), figures(new))]
        for name, old, new in found.pools
    ]
    return Table(["Pool", "Slots", "Peak", "Median wait", "p95 wait"], rows)


def _change(before: str, after: str) -> str:
    return after if before == after else f"{before} → {after}"


def _dags(runs: Sequence[RunForecast], *, has_change: bool) -> Iterator[Part]:
    by_dag: dict[str, list[RunForecast]] = defaultdict(list)
    for run in runs:
        by_dag[run.dag_id].append(run)

    def effect(dag_id: str) -> float:
        return sum(
            abs(
                run.baseline_seconds
                - ((run.predicted_seconds or 0) if has_change else run.actual_seconds)
            )
            for run in by_dag[dag_id]
        )

    rows, with_longest = [], has_change and len(runs) > len(by_dag)
    for dag_id in sorted(by_dag, key=effect, reverse=True)[:DAGS_SHOWN]:
        own = by_dag[dag_id]
        times = [[r.actual_seconds for r in own], [r.baseline_seconds for r in own]]
        times += [[r.predicted_seconds or 0 for r in own]] * has_change
        longest = [_change(*(phrases.seconds(max(t)) for t in times[1:]))] if with_longest else []
        medians = (phrases.seconds(statistics.median(each)) for each in times)
        rows.append([dag_id, f"{len(own):,}", *medians, *longest])
    more = f" The {DAGS_SHOWN} with the largest difference are shown." * (len(by_dag) > DAGS_SHOWN)
    yield Paragraph(f"The median time to finish a run, for each DAG.{more}")
    columns = ["DAG", "Runs", "Real", "Replayed unchanged"]
    yield Table(columns + ["Predicted"] * has_change + ["Longest run"] * with_longest, rows)


def _sweep(found: Forecast) -> Iterator[Part]:
    assert found.question.sweep is not None
    yield Heading(f"Other sizes of {found.question.sweep.pool}")
    longest = max((point.run_seconds.p95 for point in found.sweep if point.run_seconds), default=0)
    bars = [
        f"  {phrases.count(pool.slots, 'slot'):>11}  "
        f"{'█' * max(round(_BAR * seconds.p95 / longest), 1):<{_BAR}}  "
        + phrases.seconds(seconds.p95)
        for pool, seconds in found.sweep
        if seconds and longest
    ]
    columns = ["Slots", "Peak", "Median wait", "p95 wait", "Median run", "p95 run"]
    rows = [
        [size(pool.slots), f"{pool.peak:,}", *waits(pool.wait), *waits(seconds)]
        for pool, seconds in found.sweep
    ]
    yield Table(columns, rows)
    yield Picture(
        "The wait for a slot and the time to finish a run, against the size of the pool.",
        partial(_draw_sweep, found),
        "\n".join(["95% of the runs that use this pool finish within:", *bars]),
    )


def _draw_runs(runs: Sequence[RunForecast], with_prediction: bool) -> str:
    from dag_triage.report import plots  # matplotlib is slow to import

    return plots.runs(runs, with_prediction=with_prediction)


def _draw_sweep(found: Forecast) -> str:
    from dag_triage.report import plots  # matplotlib is slow to import

    return plots.sweep(found.sweep, found.swept_from)
