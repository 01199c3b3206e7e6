"""Which questions `labctl review` asks."""

from dataclasses import dataclass
from pathlib import Path
from random import Random

from labkit._course import notebooks, prompts
from labkit._course.manifest import Entry
from labkit._course.progress import Progress, Section
from labkit._course.prompts import Prompt

#: How many questions from finished labs follow the wrong ones.
EXTRA = 3


@dataclass(frozen=True)
class Item:
    lab: Entry
    section: Section
    prompt: Prompt
    #: False for one that is asked only as practice.
    was_wrong: bool


def items(root: Path, progress: Progress, random: Random) -> list[Item]:
    """What was answered wrongly and not since put right, and then a few from finished labs."""
    wrong, practice = [], []
    for standing in progress.standings(root):
        lab = standing.lab
        asked: dict[Section, dict[str, Prompt]] = {
            "predictions": prompts.predictions(lab),
            "quizzes": prompts.quiz(lab),
        }
        # A question from Going further would give away a run that the learner may not have seen.
        core = notebooks.prediction_runs(notebooks.parts(notebooks.source(lab).cells).core)
        for section, questions in asked.items():
            answers = progress.answers(lab, section)
            for name, prompt in questions.items():
                if _is_still_wrong(prompt, answers.get(name, {})):
                    wrong.append(Item(lab, section, prompt, was_wrong=True))
                elif standing.done and section == "predictions" and name in core:
                    practice.append(Item(lab, section, prompt, was_wrong=False))
    return wrong + random.sample(practice, min(EXTRA, len(practice)))


def _is_still_wrong(prompt: Prompt, record: dict[str, prompts.Value]) -> bool:
    if "right_in_review" in record:
        return not record["right_in_review"]
    # The answer that the text assumes is not a wrong belief, even if a changed run disagreed.
    return record.get("right") is False and not prompt.agrees(record.get("answer"), prompt.expected)
