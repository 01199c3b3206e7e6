"""No Celery worker serves a task's queue."""

from labkit._course.drills.evidence import Evidence
from labkit._course.drills.variant import Variant


def has_symptom(seen: Evidence, variant: Variant) -> bool:
    held = sum((task.dag_id, task.state) == (variant.culprit, "queued") for task in seen.tasks)
    if held < variant.limit:
        return held > 0 and seen.succeeded(variant.others)
    # The pool is full, so only a feed that has done its look-ups can still finish.
    ahead = [feed for feed in variant.others if seen.states(feed, "look_up") == {"success"}]
    return seen.succeeded(ahead)
