"""No Celery worker serves a task's queue."""

from labkit._course.drills.evidence import Evidence
from labkit._course.drills.variant import Variant


def has_symptom(seen: Evidence, variant: Variant) -> bool:
    return "queued" in seen.states(variant.culprit, "look_up")
