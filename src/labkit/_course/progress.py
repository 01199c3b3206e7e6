"""Which exercises the learner has passed, and so what is next."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from labkit._course import manifest
from labkit._stack.workspace import StateFile

_FIX = "Put back a copy of it, or rename it to start the record again. Your notebooks are safe."


@dataclass(frozen=True)
class Standing:
    lab: manifest.Entry
    #: Whether each exercise has passed, by name.
    core: dict[str, bool]
    further: dict[str, bool]

    @property
    def done(self) -> bool:
        return all(self.core.values())

    @property
    def begun(self) -> bool:
        return any((self.core | self.further).values())

    @property
    def row(self) -> tuple[str, str]:
        return _tally(self.core), _tally(self.further)


class Progress:
    def __init__(self, path: Path) -> None:
        self._file = StateFile(path, fix=_FIX)

    def record(self, lab: manifest.Entry, exercise: str) -> None:
        """The first pass is the one that is kept."""
        now = datetime.now(UTC).isoformat(timespec="seconds")
        self._file.update(passed={f"{lab.name}/{exercise}": now} | self._passed())

    def standings(self, root: Path) -> list[Standing]:
        passed = self._passed()

        def results(lab: manifest.Entry, names: list[str]) -> dict[str, bool]:
            return {name: f"{lab.name}/{name}" in passed for name in names}

        return [
            Standing(lab, results(lab, lab.core_exercises), results(lab, lab.further_exercises))
            for lab in manifest.entries(root)
        ]

    def _passed(self) -> dict[str, str]:
        passed = self._file.read().get("passed", {})
        if not isinstance(passed, dict):
            raise self._file.damaged("`passed` is not an object")
        return passed


def upcoming(standings: list[Standing]) -> Standing | None:
    """The first unfinished core from the furthest lab begun, since a class may skip some."""
    furthest = max((n for n, each in enumerate(standings) if each.begun), default=0)
    return next((each for each in standings[furthest:] + standings if not each.done), None)


def next_step(standings: list[Standing]) -> str:
    if (standing := upcoming(standings)) is None:
        return "You have passed the core of every lab."
    exercise = next(name for name, passed in standing.core.items() if not passed)
    return f"Next: lab {standing.lab.number}, {standing.lab.title}. Its exercise is `{exercise}`."


def _tally(results: dict[str, bool]) -> str:
    if not results:
        return "–"
    return f"{sum(results.values())} of {len(results)}{' ✓' if all(results.values()) else ''}"
