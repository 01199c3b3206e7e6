"""A cron string gives each run an empty data interval."""

from labkit._course.drills.evidence import Evidence
from labkit._course.drills.variant import Variant


def has_symptom(seen: Evidence, variant: Variant) -> bool:
    [day] = variant.days(1)
    return seen.succeeded(variant.feeds) and seen.loaded(variant.culprit, day) == (0, 0)
