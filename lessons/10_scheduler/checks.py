"""Lab 10's exercise. The check kills a scheduler under the learner's task, and reads the table."""

from collections import Counter

from labkit._course.checking import judging, shop_data
from labkit._course.checking.check_context import CheckContext
from labkit._course.exercise import DagExercise
from labkit._course.verdict import NotYet

DAG_ID = "close_day"
_WANTED = "one row for each day that was closed, with that day's revenue."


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
    judging.require_success(record := context.finish(run))
    if process:
        judging.require_made_again(record, f"/exports/{day}")
    else:  # a deferred export goes on in the triggerer
        judging.require_work(record, DAG_ID, [f"/exports/{day}"])
    _require_totals(context, [other, day], "after the scheduler's death")
    # A DAG that merely does its write last gets past one kill, at one chosen moment.
    context.run_to_success([DAG_ID], {"day": day})
    _require_totals(context, [other, day], "after the same day was closed again")
    return "A scheduler died in mid-run, and that day was closed again. Each day has one true row."


def _require_totals(context: CheckContext, days: list[str], when: str) -> None:
    def rows(query: str) -> Counter[tuple[object, ...]]:
        table = context.lab.sql(query, [days], database="analytics")
        return Counter(table.itertuples(index=False, name=None))

    true = rows("SELECT day, sum(amount) FROM sales WHERE day::text = ANY(%s) GROUP BY day")
    stored = rows("SELECT day, revenue FROM day_totals WHERE day::text = ANY(%s)")
    if stored != true:
        raise NotYet(
            seen=f"{when}, `day_totals` had {stored.total()} row{'s' * (stored.total() != 1)} for "
            f"{len(days)} days, and {len(set(stored) & set(true))} of the days were there with "
            "the right revenue.",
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
