"""Which drills a learner is ready for, and which one comes next."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

from labkit._course import workbook
from labkit._course.drills import catalogue
from labkit._course.drills.catalogue import Drill
from labkit._errors import LabError


@dataclass(frozen=True)
class DrillStanding:
    drill: Drill
    #: The learner has passed the core of each of its labs.
    ready: bool
    #: The time of the first solution, or None.
    seconds: int | None


def standings(root: Path) -> list[DrillStanding]:
    progress = workbook.progress(root)
    finished = {each.lab.number for each in progress.standings(root) if each.done}
    record = progress.read()["drills"]
    return [
        DrillStanding(each, finished >= set(each.labs), record.get(each.name, {}).get("seconds"))
        for each in catalogue.drills(root)
    ]


def choose(found: Sequence[DrillStanding], random: Random) -> Drill:
    """An unsolved one of the lowest level. When all are solved, any of them."""
    if not (ready := [each for each in found if each.ready]):
        raise LabError(
            "Each drill needs a lab whose core you have not passed yet. Lab 01 opens the first. "
            "To start one now, name it: `./labctl drill list` shows the names."
        )
    if unsolved := [each for each in ready if each.seconds is None]:
        lowest = min(each.drill.level for each in unsolved)
        ready = [each for each in unsolved if each.drill.level == lowest]
    return random.choice(ready).drill
