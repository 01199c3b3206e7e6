"""The scheduler dies, so a task that only inserts runs twice."""

from labkit._course.drills.evidence import Evidence
from labkit._course.drills.stage import Stage
from labkit._course.drills.variant import Variant
from labkit._course.verdict import NotYet


def before_night(stage: Stage) -> None:
    if stage.nights == 1:
        # The tasks then stay between their insert and their end, until the scheduler dies.
        stage.set_call_seconds(600)


def before_page(stage: Stage) -> None:
    stage.require(lambda seen: {call.dag_id for call in seen.calls} >= set(stage.variant.feeds))
    stage.set_call_seconds(0.2)
    stage.crash("scheduler")


def has_symptom(seen: Evidence, variant: Variant) -> bool:
    rows, payments = seen.loaded(variant.culprit, *variant.days(1))
    return seen.succeeded(variant.feeds) and rows > payments


def after_night(stage: Stage) -> None:
    feed, day = stage.variant.culprit, stage.days[-1]
    stage.clear(feed, day, "load")
    rows, payments = stage.settle().loaded(feed, day)
    if rows != payments:
        raise NotYet(
            seen=f"the check ran the task `load` of {feed} a second time, as Airflow does after a "
            f"crash. The feed now has {rows} rows for the {payments} payments of {day}.",
            wanted="the same rows after a second try of that task alone.",
        )
