"""How long a lab takes a learner: an estimate from its words, its runs and its exercises."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from nbformat import NotebookNode

from labkit._course import lessons, notebooks, prompts
from labkit._course.manifest import Entry

WORDS_A_MINUTE = 120
#: For deciding on an answer, once the question has been read.
PREDICTION_MINUTES = 0.5
#: For finding a page in Airflow's UI. Each has a screenshot.
PAGE_MINUTES = 1
STEP = 5
_UNREAD = {notebooks.PROOF, notebooks.ANSWER, notebooks.HELPER}
#: The targets of links, descriptions of images, imports, and the lines that ask for a hint.
_SKIPPED = re.compile(r"!\[[^]]*\]|\]\([^)]*\)|^(from \S+ )?import .*|^# lab\..*", re.MULTILINE)


@dataclass(frozen=True)
class Estimate:
    words: int
    #: In minutes, as are the next two.
    runs: float
    exercises: int
    other: float

    @property
    def exact(self) -> float:
        return self.words / WORDS_A_MINUTE + self.runs + self.exercises + self.other

    @property
    def minutes(self) -> int:
        return STEP * math.ceil(self.exact / STEP)

    def __str__(self) -> str:
        return (
            f"{self.minutes} min ({self.exact:.1f}: {self.words} words, {self.runs:.1f} for runs, "
            f"{self.exercises} for exercises, {self.other:g} for predictions and the UI)"
        )


def estimates(lab: Entry) -> tuple[Estimate, Estimate]:
    """For the core, and for Going further."""
    solution = notebooks.source(lab)
    core, further, _ = notebooks.parts(solution.cells)
    minutes_a_cell = lab.verify_seconds / 60 / len(notebooks.code_cells(solution))
    return _estimate(lab, core, minutes_a_cell), _estimate(lab, further, minutes_a_cell)


def _estimate(lab: Entry, cells: Sequence[NotebookNode], minutes_a_cell: float) -> Estimate:
    texts = [cell.source for cell in cells if not _UNREAD & set(cell.metadata)]
    known, exercises = prompts.predictions(lab), lessons.exercises(lab)
    asked = [known[name] for name in notebooks.prediction_runs(cells)]
    texts += [f"{each.question} {each.answer_form} {each.summary}" for each in asked]
    solved = {
        cell.metadata[notebooks.PASSES] for cell in cells if notebooks.PASSES in cell.metadata
    }
    pages = sum(text.count(".png)") for text in texts)
    return Estimate(
        words=sum(_words(text) for text in texts),
        runs=minutes_a_cell * sum(cell.cell_type == "code" for cell in cells),
        exercises=sum(exercises[name].minutes for name in solved),
        other=PREDICTION_MINUTES * len(asked) + PAGE_MINUTES * pages,
    )


def _words(text: str) -> int:
    return sum(any(map(str.isalnum, word)) for word in _SKIPPED.sub("", text).split())
