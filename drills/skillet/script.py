"""Sensors in poke mode hold the slots that the task before their files needs."""

from labkit._course.drills.evidence import Evidence
from labkit._course.drills.variant import Variant


def has_symptom(seen: Evidence, variant: Variant) -> bool:
    holds = seen.states(variant.culprit, "wait_for_export") == {"running"}
    return holds and seen.states(variant.culprit, "look_up") == {"scheduled"}
