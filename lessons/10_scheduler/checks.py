"""Lab 10's exercise. The check kills the scheduler that runs the task, and reads the table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from labkit._course.checking import judging, shop_data
from labkit._course.checking.check_context import CheckContext
from labkit._course.exercise import DagExercise
from labkit._course.verdict import NotYet
from labkit._evidence.record import Record

DAG_ID = "close_day"
_WANTED = "one row for each day that was closed, with that day's revenue."
_TRUE = "SELECT day, sum(amount) FROM sales WHERE day::text = ANY(%s) GROUP BY day"
_STORED = "SELECT day, revenue FROM day_totals WHERE day::text = ANY(%s)"


@dataclass(frozen=True)
class Totals:
    """Rows of a day and its revenue, for the `days` that were closed."""

    days: Sequence[str]
    #: Summed from the table `sales`.
    true: Sequence[tuple[object, ...]]
    #: What the learner's DAG left in the table `day_totals`.
    stored: Sequence[tuple[object, ...]]


def safe_to_repeat(context: CheckContext) -> str:
    settings = context.constant("WATCHFUL")
    context.lab.services.configure({"scheduler": settings, "scheduler-2": settings})
    context.start_afresh()
    # The older day comes second, as in a backfill, so that deleting from that day on loses a row.
    day, other = sorted(shop_data.trading_days(context.random, 2))
    context.run_to_success([DAG_ID], {"day": other})
    run = context.hold_at_the_api((DAG_ID, {"day": day}))
    process = context.process_in_call(run)
    context.lab.services.kill(process.service if process else "scheduler")
    judge_export(context.finish(run), day, deferred=process is None)
    judge_recovery(_read_totals(context, [other, day]))
    # A DAG that only moves its write to the end survives this one kill, but is not idempotent.
    context.run_to_success([DAG_ID], {"day": day})
    return judge_safe_to_repeat(_read_totals(context, [other, day]))


def _read_totals(context: CheckContext, days: list[str]) -> Totals:
    def rows(query: str) -> list[tuple[object, ...]]:
        # The learner's DAG may have broken the table, and `lab.sql` explains such an error.
        table = context.lab.sql(query, [days], database="analytics")
        return list(table.itertuples(index=False, name=None))

    return Totals(days, true=rows(_TRUE), stored=rows(_STORED))


def judge_export(record: Record, day: str, *, deferred: bool) -> None:
    """For the run in which the scheduler was killed."""
    judging.require_success(record)
    if deferred:  # the export goes on in the triggerer
        judging.require_work(record, DAG_ID, [f"/exports/{day}"])
    else:
        judging.require_made_again(record, f"/exports/{day}")


def judge_recovery(totals: Totals) -> None:
    _require_true(totals, "after the scheduler was killed")


def judge_safe_to_repeat(totals: Totals) -> str:
    _require_true(totals, "after the same day was closed again")
    return (
        "A scheduler was killed during a run, and then the same day was closed again. "
        "Each day has one correct row."
    )


def _require_true(totals: Totals, when: str) -> None:
    true, stored = Counter(totals.true), Counter(totals.stored)
    if stored != true:
        raise NotYet(
            seen=f"{when}, `day_totals` had {stored.total()} row{'s' * (stored.total() != 1)} for "
            f"{len(totals.days)} days. The correct revenue was stored for "
            f"{len(set(stored) & set(true))} of those days.",
            wanted=_WANTED,
        )


EXERCISES = [
    DagExercise(
        name="safe_to_repeat",
        dag_id=DAG_ID,
        procedure=safe_to_repeat,
        minutes=8,
        hints=(
            "No setting prevents the second try. How can you make a second try harmless?",
            "The task always adds a row. Make it replace the row for that day, if there is one.",
            "Pass a list of two statements to `run`: a `DELETE` of that day's row, and then the "
            "`INSERT`. The hook runs them in one transaction.",
        ),
        lesson="This check repeats the task only after the earlier try has ended. It does not "
        "test two tries that overlap, such as a backfill and the daily run. With `DELETE` and "
        "`INSERT`, both tries can then insert a row: see lab 04, section 6. In production, add a "
        "unique key on `day`, and use an upsert (`INSERT … ON CONFLICT`).",
    )
]
