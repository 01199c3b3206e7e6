"""The rows of the private page: where each learner is, and who seems stuck."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from labkit._classroom.report import Work
from labkit._classroom.room import Learner
from labkit._course.manifest import Entry

#: In the order of the page.
State = Literal["Seems stuck", "No contact", "Working", "Not started", "Finished"]
ATTEMPTS, HINTS, MINUTES, LONG_MINUTES, CONTACT_MINUTES = 3, 3, 10, 20, 2
RULE = (
    f"Seems stuck: {ATTEMPTS} attempts or {HINTS} hints on the current exercise or drill without "
    f"a pass, or no progress for {MINUTES} minutes ({LONG_MINUTES} in a drill or the capstone). "
    "Progress is a pass, an answer to a question, or the start of another lab or drill. "
    f"No contact: no report for {CONTACT_MINUTES} minutes, so the board cannot tell."
)


@dataclass(frozen=True)
class Row:
    number: int
    name: str
    #: Whether another learner has this name.
    shares_name: bool
    state: State
    reason: str
    lab: str
    #: The exercise or drill of the latest check or hint.
    task: str
    task_passed: bool
    attempts: int
    hints: int
    minutes_since_progress: int


def rows(learners: Sequence[Learner], labs: Sequence[Entry], now: float) -> list[Row]:
    by_name, names = {lab.name: lab for lab in labs}, Counter(each.name for each in learners)
    found = []
    for learner in learners:
        place = learner.record.place
        lab, work = by_name.get(place.lab), _current_work(learner)
        state, reason = _state(learner, lab, now)
        where = f"{lab.number} {lab.title}" if lab else place.lab
        found.append(
            Row(
                number=learner.number,
                name=learner.name,
                shares_name=names[learner.name] > 1,
                state=state,
                reason=reason,
                lab="Drill" if place.drill else where,
                task=place.drill or place.exercise,
                task_passed=work.passed,
                attempts=work.attempts,
                hints=work.hints,
                minutes_since_progress=_minutes(now - learner.progress_at),
            )
        )
    order = get_args(State)
    return sorted(
        found, key=lambda row: (order.index(row.state), -row.minutes_since_progress, row.number)
    )


def _current_work(learner: Learner) -> Work:
    record, place = learner.record, learner.record.place
    if place.drill:
        return record.drills.get(place.drill, Work())
    return record.exercises.get(f"{place.lab}/{place.exercise}", Work())


def _state(learner: Learner, lab: Entry | None, now: float) -> tuple[State, str]:
    place, work = learner.record.place, _current_work(learner)
    if (silence := _minutes(now - learner.contact_at)) >= CONTACT_MINUTES:
        return "No contact", f"for {silence} min"
    if not (place.lab or place.drill):
        return "Not started", ""
    if place.drill and work.passed:
        return "Finished", "the drill"
    if not work.passed and work.attempts >= ATTEMPTS:
        return "Seems stuck", f"{work.attempts} attempts"
    if not work.passed and work.hints >= HINTS:
        return "Seems stuck", f"{work.hints} hints"
    if lab and (work.passed or not place.exercise) and _has_passed_the_core(learner, lab):
        return "Finished", "the core"
    is_long = place.drill or place.lab == "capstone"
    if _minutes(now - learner.progress_at) >= (LONG_MINUTES if is_long else MINUTES):
        return "Seems stuck", "no progress"
    return "Working", ""


def _has_passed_the_core(learner: Learner, lab: Entry) -> bool:
    exercises = learner.record.exercises
    return all(exercises.get(f"{lab.name}/{name}", Work()).passed for name in lab.core_exercises)


def _minutes(seconds: float) -> int:
    return max(0, int(seconds // 60))
