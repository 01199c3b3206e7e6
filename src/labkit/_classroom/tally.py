"""Counts the room's answers to one question."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from labkit._course.prompts import Prompt, Value

MAX_ROWS = 7


@dataclass(frozen=True)
class Row:
    label: str
    count: int


@dataclass(frozen=True)
class Outcome:
    right: int
    #: The wrong answer that most learners gave, and why people expect it, if that is known.
    common_mistake: str


def rows(prompt: Prompt, answers: Sequence[Value]) -> list[Row]:
    """Nothing here depends on the right answer, and no label is a text that a learner sent."""
    if prompt.choices:
        listed = [
            Row(choice.text.replace("`", ""), sum(_is(choice.value, each) for each in answers))
            for choice in prompt.choices
        ]
    else:
        # Only numbers that someone gave, since a list of the likely ones would be a hint.
        counts = Counter(sorted(each for each in answers if not isinstance(each, bool | str)))
        kept = counts.most_common(MAX_ROWS if len(counts) <= MAX_ROWS else MAX_ROWS - 1)
        listed = [Row(f"{number:,.10g}", count) for number, count in sorted(kept)]
    others = len(answers) - sum(row.count for row in listed)
    return [*listed, Row("Other answers", others)] if others else listed


def outcome(prompt: Prompt, answers: Sequence[Value]) -> Outcome:
    wrong = [each for each in answers if not prompt.agrees(each, prompt.expected)]
    reasons = Counter(filter(None, (prompt.why_line(each) for each in wrong)))
    common = reasons.most_common(1)[0][0] if reasons else ""
    return Outcome(len(answers) - len(wrong), common)


def _is(choice: Value, answer: Value) -> bool:
    """Python takes True for 1."""
    return choice == answer and isinstance(choice, bool) == isinstance(answer, bool)
