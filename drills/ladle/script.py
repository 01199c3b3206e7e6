"""One feed calls the billing API outside the pool."""

from labkit._course.drills.evidence import Evidence
from labkit._course.drills.stage import Stage
from labkit._course.drills.variant import Variant


def before_night(stage: Stage) -> None:
    stage.lab.billing.configure(concurrent=stage.variant.limit, requests=10_000)


def has_symptom(seen: Evidence, variant: Variant) -> bool:
    states = [seen.states(feed) for feed in variant.feeds]
    return {"failed"} in states and all(each in ({"failed"}, {"success"}) for each in states)
