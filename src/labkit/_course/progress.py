"""What the learner has tried, passed and answered, and so what is next."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock

from labkit._course import manifest
from labkit._course.prompts import Value
from labkit._stack.workspace import STATE_FORMAT, StateFile

Section = Literal["predictions", "quizzes"]
#: Each key of the file, and the type of its entries.
_SECTIONS = {
    "passed": str,
    "attempts": int,
    "hints": int,
    "predictions": dict,
    "quizzes": dict,
    "drills": dict,
    "latest": str,
}
_FIX = "Put back a copy of it, or rename it to start the record again. Your notebooks are safe."
_LOCK_SECONDS = 10


@dataclass(frozen=True)
class Standing:
    lab: manifest.Entry
    #: Whether each exercise has passed, by name.
    core: dict[str, bool]
    further: dict[str, bool]
    #: The capstone's variants that have passed.
    variants: list[str]
    #: Whether each prediction was right, for those whose run has been seen.
    predictions: dict[str, bool]
    attempts: int
    hints: int

    HEADINGS = ("Core", "Going further", "Predictions right", "Attempts", "Hints")

    @property
    def done(self) -> bool:
        return all(self.core.values())

    @property
    def begun(self) -> bool:
        return any((self.core | self.further).values())

    @property
    def has_a_record(self) -> bool:
        return bool(self.begun or self.predictions or self.attempts or self.hints)

    @property
    def row(self) -> tuple[str, ...]:
        variants = f" (variant {', '.join(self.variants)})" if self.variants else ""
        return (
            _tally(self.core) + variants,
            _tally(self.further),
            _tally(self.predictions).removesuffix(" ✓"),
            *(str(count or "–") for count in (self.attempts, self.hints)),
        )


class Progress:
    """An exercise's key is `LAB/EXERCISE`. A variant of the capstone adds `/VARIANT`."""

    def __init__(self, path: Path, after_change: Callable[[], None]) -> None:
        self._after_change = after_change
        self._file = StateFile(path, fix=_FIX)
        self._lock = path.with_name(f".{path.stem}.lock")

    def add_visit(self, lab: manifest.Entry) -> None:
        with self._changing("latest", lab=lab.name):
            pass

    def add_pass(self, lab: manifest.Entry, exercise: str) -> None:
        """The first pass is the one that is kept. Any variant passes its exercise too."""
        with self._changing("passed") as passed:
            for name in (exercise.partition("/")[0], exercise):
                passed.setdefault(f"{lab.name}/{name}", _now())

    def add_attempt(self, lab: manifest.Entry, exercise: str) -> None:
        with self._changing("attempts", lab=lab.name, exercise=exercise) as attempts:
            key = f"{lab.name}/{exercise}"
            attempts[key] = attempts.get(key, 0) + 1

    def add_hints(self, lab: manifest.Entry, exercise: str, shown: int) -> None:
        """Counts the different hints that were seen, so showing one again adds nothing."""
        with self._changing("hints", lab=lab.name, exercise=exercise) as hints:
            key = f"{lab.name}/{exercise}"
            hints[key] = max(hints.get(key, 0), shown)

    def add_prediction(self, lab: manifest.Entry, name: str, answer: Value) -> None:
        self._add("predictions", lab, name, answer=answer, at=_now())

    def add_result(self, lab: manifest.Entry, name: str, measured: Value, right: bool) -> None:
        self._add("predictions", lab, name, measured=measured, right=right)

    def add_quiz_answer(self, lab: manifest.Entry, name: str, answer: Value, right: bool) -> None:
        self._add("quizzes", lab, name, answer=answer, at=_now(), right=right)

    def add_review(self, lab: manifest.Entry, section: Section, name: str, right: bool) -> None:
        """The latest review is the one that is kept."""
        with self._changing(section) as answers:
            answers.setdefault(f"{lab.name}/{name}", {})["right_in_review"] = right

    def add_drill_start(self, name: str) -> None:
        with self._changing("drills", drill=name) as drills:
            drills[name] = {"attempts": 0, "hints": 0} | drills.get(name, {}) | {"started": _now()}

    def add_drill_hints(self, name: str, shown: int) -> None:
        with self._changing("drills", drill=name) as drills:
            drill = drills.setdefault(name, {})
            drill["hints"] = max(drill.get("hints", 0), shown)

    def add_drill_attempt(self, name: str, solved_in_seconds: int | None) -> None:
        """The first solution is the one that is kept."""
        with self._changing("drills", drill=name) as drills:
            drill = drills.setdefault(name, {})
            drill["attempts"] = drill.get("attempts", 0) + 1
            if solved_in_seconds is not None and "solved" not in drill:
                drill |= {"solved": _now(), "seconds": solved_in_seconds}

    def prediction(self, lab: manifest.Entry, name: str) -> Value | None:
        return self.answers(lab, "predictions").get(name, {}).get("answer")

    def answers(self, lab: manifest.Entry, section: Section) -> dict[str, dict[str, Value]]:
        return _of_lab(self.read()[section], lab)

    def standings(self, root: Path) -> list[Standing]:
        record = self.read()

        def standing(lab: manifest.Entry) -> Standing:
            passed, attempts, hints, predictions = (
                _of_lab(record[key], lab) for key in ("passed", "attempts", "hints", "predictions")
            )
            return Standing(
                lab,
                core={name: name in passed for name in lab.core_exercises},
                further={name: name in passed for name in lab.further_exercises},
                variants=sorted(name.partition("/")[2] for name in passed if "/" in name),
                predictions={
                    n: each["right"] for n, each in predictions.items() if "right" in each
                },
                attempts=sum(attempts.values()),
                hints=sum(hints.values()),
            )

        return [standing(lab) for lab in manifest.entries(root)]

    def read(self) -> dict[str, Any]:
        """Every section, including those that an older file lacks."""
        stored = self._file.read()
        sections = {key: stored.get(key, {}) for key in _SECTIONS}
        for key, section in sections.items():
            if not isinstance(section, dict):
                raise self._file.damaged(f"`{key}` is not an object")
            if not all(isinstance(each, _SECTIONS[key]) for each in section.values()):
                raise self._file.damaged(f"`{key}` has an entry of the wrong type")
        return {"format": STATE_FORMAT, **sections}

    def _add(self, section: Section, lab: manifest.Entry, name: str, **facts: Value) -> None:
        """The first value of each fact is the one that is kept."""
        # A learner who answers a question has left their exercise.
        place = {"exercise": ""} if "answer" in facts else {}
        with self._changing(section, lab=lab.name, **place) as answers:
            key = f"{lab.name}/{name}"
            answers[key] = facts | answers.get(key, {})

    @contextlib.contextmanager
    def _changing(self, key: str, **place: str) -> Iterator[dict[str, Any]]:
        """`place` is where the learner is working: a lab and perhaps an exercise, or a drill."""
        # A click is handled beside the running cell, and a review in another process.
        with FileLock(self._lock, timeout=_LOCK_SECONDS):
            record = self.read()
            yield record[key]
            moved = {"latest": _moved(record["latest"], place)} if place else {}
            self._file.update(**{key: record[key]} | moved)
            self._after_change()


def upcoming(standings: list[Standing]) -> Standing | None:
    """The first unfinished core from the furthest lab begun, since a class may skip some."""
    furthest = max((n for n, each in enumerate(standings) if each.begun), default=0)
    return next((each for each in standings[furthest:] + standings if not each.done), None)


def next_step(standings: list[Standing]) -> str:
    if (standing := upcoming(standings)) is None:
        return "You have passed the core of every lab."
    exercise = next(name for name, passed in standing.core.items() if not passed)
    return f"Next: lab {standing.lab.number}, {standing.lab.title}. Its exercise is `{exercise}`."


def _moved(latest: dict[str, str], place: dict[str, str]) -> dict[str, str]:
    """`since` is when the learner came to this lab or drill."""
    if all(latest.get(key) == place.get(key) for key in ("lab", "drill")):
        return latest | place
    return place | {"since": _now()}


def _of_lab(section: dict[str, Any], lab: manifest.Entry) -> dict[str, Any]:
    prefix = f"{lab.name}/"
    return {key.removeprefix(prefix): v for key, v in section.items() if key.startswith(prefix)}


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _tally(results: dict[str, bool]) -> str:
    if not results:
        return "–"
    return f"{sum(results.values())} of {len(results)}{' ✓' if all(results.values()) else ''}"
