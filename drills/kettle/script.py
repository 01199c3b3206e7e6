"""A task names a pool that does not exist."""

from labkit._course.drills.evidence import Evidence
from labkit._course.drills.variant import Variant


def has_symptom(seen: Evidence, variant: Variant) -> bool:
    waits = seen.states(variant.culprit, "look_up") == {"scheduled"}
    return waits and seen.succeeded(variant.others)
