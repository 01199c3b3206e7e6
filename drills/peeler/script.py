"""`expand` over two lists loads every combination of a start and an end."""

from labkit._course.drills.evidence import Evidence
from labkit._course.drills.variant import Variant


def has_symptom(seen: Evidence, variant: Variant) -> bool:
    rows, payments = seen.loaded(variant.culprit, *variant.days(1))
    return seen.succeeded(variant.feeds) and rows > payments
