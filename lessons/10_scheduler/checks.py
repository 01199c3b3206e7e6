"""Lab 10's exercise. The check kills a scheduler under the learner's task, and reads the table."""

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
    # A DAG that merely does its write last gets past one kill, at one chosen moment.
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
    _require_true(totals, "after the scheduler's death")


def judge_safe_to_repeat(totals: Totals) -> str:
    _require_true(totals, "after the same day was closed again")
    return "A scheduler died in mid-run, and that day was closed again. Each day has one true row."


def _require_true(totals: Totals, when: str) -> None:
    true, stored = Counter(totals.true), Counter(totals.stored)
    if stored != true:
        raise NotYet(
            seen=f"{when}, `day_totals` had {stored.total()} row{'s' * (stored.total() != 1)} for "
            f"{len(totals.days)} days, and {len(set(stored) & set(true))} of the days were there "
            "with the right revenue.",
            wanted=_WANTED,
        )


EXERCISES = [
    DagExercise(
        name="safe_to_repeat",
        dag_id=DAG_ID,
        procedure=safe_to_repeat,
        hints=(
            "No setting stops the second try. What would make it harmless?",
            "Say what the table must hold afterwards, not what to add to it. The day is the key.",
            "Give `run` a list of two statements: a `DELETE` of that day's row, then the "
            "`INSERT`. The hook commits them together.",
        ),
        lesson="This check repeats the task only after the earlier try has ended. It does not "
        "test two tries that overlap, as when a backfill meets the daily run. With `DELETE` and "
        "`INSERT`, both can then insert: see lab 04, section 6. In production, add a unique key "
        "on `day` and use `ON CONFLICT`.",
    )
]
