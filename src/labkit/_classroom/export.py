"""The class's results as CSV: a row for each answer, exercise and drill of each learner."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence

from labkit._classroom.room import Learner
from labkit._course import prompts
from labkit._course.manifest import Entry
from labkit._course.prompts import Prompt, Value

COLUMNS = ("name", "learner", "kind", "lab", "item", "answer", "result", "attempts", "hints")


def results(learners: Sequence[Learner], labs: Sequence[Entry]) -> bytes:
    questions = {
        (kind, f"{lab.name}/{name}"): prompt
        for lab in labs
        for kind, load in (("prediction", prompts.predictions), ("quiz", prompts.quiz))
        for name, prompt in load(lab).items()
    }
    text = io.StringIO()
    # With quotes, a spreadsheet that expects semicolons does not divide a name at one.
    writer = csv.DictWriter(text, COLUMNS, quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    for learner in learners:
        for row in list(_rows(learner, questions)) or [{"kind": "joined"}]:
            row |= {"name": learner.name, "learner": learner.number}
            writer.writerow({column: _cell(value) for column, value in row.items()})
    # Without the byte-order mark, Excel does not read the file as UTF-8.
    return text.getvalue().encode("utf-8-sig")


def _rows(
    learner: Learner, questions: Mapping[tuple[str, str], Prompt]
) -> Iterator[dict[str, Value]]:
    record = learner.record
    for kind, answers in (("prediction", record.predictions), ("quiz", record.quizzes)):
        for key, answer in sorted(answers.items()):
            lab, _, item = key.partition("/")
            result = "unknown"  # the learner has another version of the course
            if prompt := questions.get((kind, key)):
                result = "right" if prompt.agrees(answer, prompt.expected) else "wrong"
            yield {"kind": kind, "lab": lab, "item": item, "answer": answer, "result": result}
    for kind, works in (("exercise", record.exercises), ("drill", record.drills)):
        for key, work in sorted(works.items()):
            lab, _, item = key.partition("/") if kind == "exercise" else ("", "", key)
            yield {
                "kind": kind,
                "lab": lab,
                "item": item,
                "result": "passed" if work.passed else "not yet",
                "attempts": work.attempts,
                "hints": work.hints,
            }


def _cell(value: Value) -> Value:
    """A spreadsheet can take a text that begins with no letter for a formula, number or date."""
    return f"'{value}" if isinstance(value, str) and value and not value[0].isalpha() else value
