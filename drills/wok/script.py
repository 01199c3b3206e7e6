"""A clean-up task keeps the run green, which hides a sensor's short timeout."""

from labkit._course.drills.evidence import Evidence
from labkit._course.drills.stage import Stage
from labkit._course.drills.variant import Variant
from labkit._course.verdict import NotYet

#: The file is later than the faulty timeout, which is up to 4 s.
LATE_SECONDS = 8


def before_night(stage: Stage) -> None:
    stage.lab.supplier.configure(arrivals=_files(stage, stage.variant.others))


def during_night(stage: Stage) -> None:
    feed, day = stage.variant.culprit, stage.days[-1]
    [file] = _files(stage, [feed])

    def waited(seen: Evidence) -> bool:
        ended = {run.state for run in seen.runs if (run.dag_id, run.day) == (feed, day)}
        times = [call.start for call in seen.requests(file)] or [0]
        return bool(ended & {"success", "failed"}) or max(times) - min(times) >= LATE_SECONDS

    stage.until(waited, 30)
    stage.lab.supplier.configure(arrivals=_files(stage, stage.variant.feeds))


def has_symptom(seen: Evidence, variant: Variant) -> bool:
    timed_out = seen.states(variant.culprit, "wait_for_file") == {"failed"}
    return timed_out and seen.succeeded(variant.feeds)


def after_night(stage: Stage) -> None:
    feed, day = stage.variant.culprit, stage.days[-1]
    try:
        stage.pause([feed])
        stage.clear(feed, day, "load", include_downstream=True)
        stage.fail(feed, day, "load")
    finally:
        stage.pause([feed], paused=False)
    states = {run.state for run in stage.settle().runs if (run.dag_id, run.day) == (feed, day)}
    stage.clear(feed, day, "load", include_downstream=True)
    stage.settle()
    if states != {"failed"}:
        raise NotYet(
            seen=f"the check made the task `load` of {feed} fail once, and the run did not fail. "
            "The check then ran that task again.",
            wanted="a failed run when the load fails, so that someone is paged.",
        )


def _files(stage: Stage, feeds: list[str]) -> dict[str, float]:
    return {f"rates-{stage.variant.team(feed)}-{stage.days[-1]}": 0 for feed in feeds}
