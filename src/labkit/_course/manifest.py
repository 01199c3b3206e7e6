"""The labs and the routes that course.toml lists, and where each lab's files are."""

import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

from labkit._errors import LabError
from labkit._stack.workspace import MANIFEST

LESSONS = "lessons"
Item = TypeVar("Item")


@dataclass(frozen=True)
class Entry:
    root: Path
    number: str
    name: str
    title: str
    goal: str
    needs: str
    core_minutes: int
    further_minutes: int
    #: About how long `verify` takes, so that it can start the longest labs first.
    verify_seconds: int
    core_exercises: list[str] = field(compare=False)
    further_exercises: list[str] = field(default_factory=list, compare=False)
    #: For the syllabus. It must not give away a result.
    question: str = ""
    #: The title of the part of the course that begins with this lab, if one does.
    begins_part: str = ""
    #: The mocks are in live mode, so there is no gate.
    live: bool = False
    #: The least and the most that a demo may give each parameter.
    ranges: dict[str, list[int]] = field(default_factory=dict, compare=False)

    @property
    def stem(self) -> str:
        return f"{self.number}_{self.name}"

    @property
    def exercises(self) -> list[str]:
        return [*self.core_exercises, *self.further_exercises]

    @property
    def folder(self) -> Path:
        return self.root / LESSONS / self.stem

    @property
    def text(self) -> Path:
        return self.folder / "lesson.py"

    @property
    def checks(self) -> Path:
        return self.folder / "checks.py"

    @property
    def predictions(self) -> Path:
        return self.folder / "predictions.toml"

    @property
    def quiz(self) -> Path:
        """Only the last lab of a part has one."""
        return self.folder / "quiz.toml"

    @property
    def screenshots(self) -> Path:
        """How each picture of Airflow's UI in `images` is taken."""
        return self.folder / "screenshots.toml"

    @property
    def answers(self) -> Path:
        """Right and wrong answers, with the verdict that each must get."""
        return self.folder / "answers.toml"

    @property
    def what_if(self) -> Path:
        """One more experiment, for demos. Not every lab has one."""
        return self.folder / "what_if.py"

    @property
    def histories(self) -> list[Path]:
        """Recorded files of `dag-triage export`, which the set-up cell gives to the learner."""
        return sorted(self.folder.glob("*.jsonl"))

    @property
    def solution(self) -> Path:
        return self.root / "solutions" / f"{self.stem}.ipynb"

    @property
    def handout(self) -> Path:
        """The learner's notebook, before they have a copy of their own."""
        return self.root / "labs" / f"{self.stem}.ipynb"


@dataclass(frozen=True)
class Route:
    """Some of the labs, for a reader who has one aim."""

    title: str
    goal: str
    #: Their numbers, in the order in which to take them.
    labs: list[str]


def entries(root: Path) -> list[Entry]:
    return _tables(root, "labs", partial(Entry, root))


def routes(root: Path) -> list[Route]:
    return _tables(root, "routes", Route)


def _tables(root: Path, key: str, make: Callable[..., Item]) -> list[Item]:
    try:
        tables = tomllib.loads((root / MANIFEST).read_text("utf-8")).get(key, [])
        return [make(**table) for table in tables]
    except (tomllib.TOMLDecodeError, TypeError) as error:
        cause = str(error).split(".__init__() ")[-1].replace("positional argument", "key")
        raise LabError(
            f"{MANIFEST} cannot be read: {cause.replace('keyword argument', 'key')}. "
            "docs/writing-a-lab.md shows a whole entry."
        ) from None


def find(root: Path, wanted: str | int) -> Entry:
    """By number (1 or 01), by name, or by the name of one of the lab's files."""
    labs, key = entries(root), Path(str(wanted).strip()).stem.lower()
    for lab in labs:
        if (key.zfill(2) == lab.number and key) or key in (lab.name, lab.stem):
            return lab
    choices = ", ".join(f"{lab.number} {lab.name}" for lab in labs)
    raise LabError(f"There is no lab {wanted!r}. Give a number or a name from: {choices}.")
