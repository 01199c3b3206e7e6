"""A blocking trigger stops every deferred task, which hides a task too wide for its pool."""

from labkit._course.drills.evidence import Evidence
from labkit._course.drills.stage import Stage
from labkit._course.drills.variant import Variant


def during_night(stage: Stage) -> None:
    """The supplier's file comes only after the culprit's trigger has begun to wait."""
    day = stage.days[-1]
    stage.until(lambda seen: len(seen.requests(f"{stage.variant.culprit}-{day}")) > 1, 30)
    stage.lab.supplier.configure(arrivals={f"rates-{day}": 0})


def has_symptom(seen: Evidence, variant: Variant) -> bool:
    return all(seen.states(feed, "wait_for_file") == {"deferred"} for feed in variant.feeds)
