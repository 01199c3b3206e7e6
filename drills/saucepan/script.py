"""A cleared run and a newer run wait for each other, which hides why the first failed."""

from itertools import pairwise

from labkit._course.drills.evidence import Evidence
from labkit._course.drills.stage import Stage
from labkit._course.drills.variant import Variant
from labkit._course.verdict import NotYet


def before_night(stage: Stage) -> None:
    teams = map(stage.variant.team, stage.variant.feeds)
    files = [f"rates-{team}-{day}" for team in teams for day in stage.days]
    errors = {file: [1] for file in files}
    stage.lab.supplier.configure(arrivals=dict.fromkeys(files, 0), errors=errors)


def before_page(stage: Stage) -> None:
    feed = stage.variant.culprit
    stage.require(lambda seen: seen.states(feed) == {"failed", "running"})
    stage.clear(feed, stage.days[0], "load")


def has_symptom(seen: Evidence, variant: Variant) -> bool:
    stuck = seen.states(variant.culprit) == {"queued", "running"}
    return stuck and seen.states(variant.culprit, "look_up") == {"success"}


def judge(stage: Stage) -> None:
    seen = stage.evidence()
    for feed in stage.variant.feeds:
        for days in pairwise(stage.days):
            earlier, later = (seen.end(feed, "load", day) for day in days)
            if not (earlier and later and earlier < later):
                raise NotYet(
                    seen=f"the task `load` of {feed} for {days[1]} did not end after the one for "
                    f"{days[0]}.",
                    wanted="each day loaded after the day before it. Load the later days again.",
                )
