"""The steps of `drill check`: judge the incident, run the next night, and judge that."""

from collections.abc import Callable, Mapping

from labkit._course.drills import judging
from labkit._course.drills.evidence import Evidence
from labkit._course.drills.stage import Stage
from labkit._course.verdict import NotYet
from labkit._stack.runtime import Report

#: Each check that reaches the next night adds one.
MAX_NIGHTS = 20


class Failed(Exception):
    """What a check found, for the learner."""


def incident(stage: Stage, calls_since: float, report: Report) -> None:
    """Raises `Failed` unless all the nights so far are in order."""
    report("Waiting for the runs to end")
    seen = stage.settle()
    try:
        judging.limit_held([c for c in seen.calls if c.start >= calls_since], stage.variant)
    except NotYet as finding:
        again = f"./labctl drill start {stage.variant.drill.name} --seed {stage.variant.seed}"
        raise Failed(
            f"The API's limit did not hold during the incident.\n{finding}\n"
            f"That cannot be undone. To try the same incident again, run `{again}`."
        ) from None
    _judge_the_nights(stage, seen)


def next_night(
    stage: Stage, files: Mapping[str, str], report: Report, record: Callable[[], None]
) -> None:
    """`record` saves the new number of nights, before Airflow sees it."""
    stage.nights += 1
    record()
    day, began = stage.days[-1], stage.now()
    report(f"The nights so far are in order. Running the next night, {day}")
    stage.begin_night(files)
    stage.call("during_night")
    seen = stage.settle()
    try:
        heading = "The API's limit is not safe."
        calls = [call for call in seen.calls if call.start >= began]
        _under(heading, lambda: judging.limit_held(calls, stage.variant))
        _under(heading, lambda: judging.pools_enforce_the_limit(seen, stage.variant, day))
        _judge_the_nights(stage, seen)
        _under("A cause of the incident is still there.", lambda: stage.call("after_night"))
    except Failed as failure:
        raise Failed(
            f"The nights until then were in order, but the next night, {day}, was not.\n{failure}\n"
            "That night is now part of the incident, so it must be in order too."
        ) from None


def _judge_the_nights(stage: Stage, seen: Evidence) -> None:
    given = (seen, stage.variant, stage.days)
    _under("The service is not restored.", lambda: judging.service_is_restored(*given))
    _under("Work is lost or done twice.", lambda: judging.work_is_done_once(*given))
    _under("A feed's own rule is broken.", lambda: stage.call("judge"))


def _under(heading: str, judge: Callable[[], object]) -> None:
    try:
        judge()
    except NotYet as finding:
        raise Failed(f"{heading}\n{finding}") from None
