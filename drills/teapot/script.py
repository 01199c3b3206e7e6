"""A sensor waits for a logical date that the other DAG never has."""

from labkit._course.drills.evidence import Evidence
from labkit._course.drills.stage import Stage
from labkit._course.drills.variant import Variant
from labkit._course.verdict import NotYet


def has_symptom(seen: Evidence, variant: Variant) -> bool:
    waits = seen.states(variant.culprit, "wait_for_first_feed") == {"running"}
    return waits and seen.succeeded(variant.others)


def judge(stage: Stage) -> None:
    seen, first, day = stage.evidence(), stage.variant.first, stage.days[-1]
    source = seen.end(first, "load", day)
    for feed in stage.variant.feeds[1:]:
        copy = seen.end(feed, "load", day)
        if not (source and copy and source < copy):
            raise NotYet(
                seen=f"for {day}, the task `load` of {feed} did not end after that of {first}.",
                wanted=f"{first} loads a day before the other feeds do.",
            )
