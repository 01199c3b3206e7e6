"""The questions of predictions and quizzes, and how an answer compares with a result."""

import math
import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from labkit._course.manifest import Entry
from labkit._errors import LabError

Value = bool | float | str
#: A comma is accepted only between thousands. In "1,5" it could be a decimal mark.
_NUMBER = re.compile(r"-?(\d{1,3}(,\d{3}){1,4}|\d{1,15})(\.\d{1,15})?")
_SHOWN_CHARACTERS = 120


@dataclass(frozen=True)
class Choice:
    value: Value
    label: str = ""
    #: Why people expect this answer. The expected choice needs none.
    why: str = ""
    #: For a measurement that varies: it gives this choice if `low <= measured < high`.
    between: Sequence[float] = ()

    @property
    def text(self) -> str:
        return self.label or _plain(self.value)


@dataclass(frozen=True, kw_only=True)
class Prompt:
    name: str
    #: It states its own situation, because `labctl review` asks it with no notebook.
    question: str
    #: The result that the lesson's text assumes.
    expected: Value
    #: That result and its cause, in a sentence or two.
    summary: str
    #: With none, the answer is a number.
    choices: Sequence[Choice] = ()
    #: Wrong numbers that people often give.
    mistakes: Sequence[Choice] = ()
    unit: str = ""
    #: How far a number may be from the result, and still be right.
    within: float = 0
    #: Phrases that would tell a reader the result. A test keeps them out of the handout.
    giveaways: Sequence[str] = ()

    def read(self, answer: object) -> Value:
        """What the learner means. It takes a choice's value or its label."""
        given = _scalar(answer)
        if isinstance(given, str):
            typed = _key(given)
            for choice in self.choices:
                if typed in (_key(choice.text), _key(str(choice.value))):
                    return choice.value
            if _NUMBER.fullmatch(typed):
                given = _scalar(float(typed.replace(",", "")))
        if given is not None and self.choices:
            if found := [each.value for each in self.choices if _same(each.value, given)]:
                return found[0]
        elif given is not None and _is_number(given):
            return given
        if self.choices:
            listed = ", ".join(repr(each.label or each.value) for each in self.choices)
            raise LabError(f"That is not one of the choices. Choose from {listed}.")
        raise LabError("The answer must be a number, such as 12 or 2.5, with no unit.")

    def result(self, measured: object) -> Value | None:
        """The choice that a measurement stands for, or else the measurement. None is no value."""
        value = _scalar(measured)
        is_missing = measured is None or isinstance(_item(measured), int | float)
        if value is None and not is_missing:
            raise LabError(
                f"`measured` must be one number, string or bool, not a {type(measured).__name__}."
            )
        if value is not None and _is_number(value):
            for each in self.choices:
                if each.between and each.between[0] <= float(value) < each.between[1]:
                    return each.value
        return value

    def agrees(self, answer: Value | None, result: Value | None) -> bool:
        if answer is None or result is None:
            return False
        if _is_number(answer) and _is_number(result):
            return math.isclose(float(answer), float(result), abs_tol=self.within)
        return _same(answer, result)

    def why_people_expect(self, answer: Value) -> str:
        known = [*self.choices, *self.mistakes]
        return next((each.why for each in known if self.agrees(answer, each.value)), "")

    def shown(self, value: Value | None) -> str:
        if value is None:
            return "no value"
        for choice in self.choices:
            if choice.label and _same(choice.value, value):
                return f"“{choice.label}”"
        if _is_number(value):
            # The unit is a plural.
            return _plain(value) if value == 1 else f"{_plain(value)} {self.unit}".strip()
        return f"“{_plain(value)[:_SHOWN_CHARACTERS]}”"

    def feedback(self, answer: Value) -> tuple[str, str]:
        """A heading and a text, for where there is no run: a quiz, a review and the book."""
        if self.agrees(answer, self.expected):
            return f"Right: {self.shown(self.expected)}.", self.summary
        heading = f"You said {self.shown(answer)}; the answer is {self.shown(self.expected)}."
        return heading, "\n".join(filter(None, [self.why_line(answer), self.summary]))

    def why_line(self, answer: Value) -> str:
        why = self.why_people_expect(answer)
        return f"Why people expect {self.shown(answer)}: {why}" if why else ""

    @property
    def answer_form(self) -> str:
        """The choices as plain lines, or what kind of number to give."""
        if self.choices:
            return "\n".join(f"• {each.text}" for each in self.choices)
        unit = f" ({self.unit})" if self.unit else ""
        near = f" An answer within {_plain(self.within)} of the result is right."
        return f"The answer is a number{unit}.{near if self.within else ''}"


def predictions(lab: Entry) -> dict[str, Prompt]:
    return load(lab.predictions)


def quiz(lab: Entry) -> dict[str, Prompt]:
    return load(lab.quiz)


def load(path: Path) -> dict[str, Prompt]:
    if not path.exists():
        return {}
    try:
        tables = tomllib.loads(path.read_text("utf-8"))
        return {name: _prompt(name, table) for name, table in tables.items()}
    except (ValueError, TypeError) as error:
        raise LabError(
            f"{path.parent.name}/{path.name} cannot be read: {error}. "
            "docs/writing-a-lab.md shows its keys."
        ) from None


def _prompt(name: str, table: dict[str, Any]) -> Prompt:
    lists = {
        key: [Choice(**each) for each in table.get(key, ())] for key in ("choices", "mistakes")
    }
    prompt = Prompt(name=name, **{**table, **lists})
    if prompt.choices:
        if sum(_same(each.value, prompt.expected) for each in prompt.choices) != 1:
            raise ValueError(f"`expected` of {name} must be the value of exactly one choice")
    elif not _is_number(prompt.expected):
        raise ValueError(f"{name} has no `choices`, so `expected` must be a number")
    for each in [*prompt.choices, *prompt.mistakes]:
        if not each.why and not _same(each.value, prompt.expected):
            raise ValueError(f"the wrong answer {each.value!r} of {name} needs a `why`")
    return prompt


def _item(value: Any) -> object:
    """A notebook takes many values from tables, with NumPy's and Postgres's types."""
    if isinstance(value, Decimal):
        return float(value)
    return value.item() if getattr(value, "ndim", None) == 0 else value


def _scalar(value: object) -> Value | None:
    """A value that JSON can hold."""
    value = _item(value)
    if isinstance(value, bool | str):
        return value
    if isinstance(value, int | float) and abs(value) < 1e18:  # leaves out NaN
        number = float(value)
        return int(number) if number.is_integer() else number
    return None


def _is_number(value: Value) -> bool:
    return not isinstance(value, bool | str)


def _same(first: Value, second: Value) -> bool:
    """Python takes True for 1."""
    return first == second and isinstance(first, bool) == isinstance(second, bool)


def _plain(value: Value) -> str:
    return f"{round(float(value), 3):,.15g}" if _is_number(value) else str(value)


def _key(text: str) -> str:
    return " ".join(text.replace("`", "").casefold().split()).rstrip(".")
