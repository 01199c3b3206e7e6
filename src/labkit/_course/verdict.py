"""The result of a check, and how a judge says that an answer has not passed."""

import re
from dataclasses import dataclass
from html import escape
from typing import Literal

from labkit._notebook.run import Run

Status = Literal["passed", "not yet", "not attempted", "inconclusive"]
BLUE, GREEN, ORANGE, RED = "#0072b2", "#009e73", "#e69f00", "#d55e00"
_COLOURS: dict[Status, str] = {
    "passed": GREEN,
    "not yet": RED,
    "not attempted": "#888888",
    "inconclusive": ORANGE,
}


@dataclass(frozen=True, repr=False)
class Verdict:
    """The result of `lab.check`. It shows itself; it is never raised."""

    exercise: str
    status: Status
    message: str
    #: The run that was judged, if one took place.
    run: Run | None = None

    def __repr__(self) -> str:
        return f"{heading(self.exercise, self.status)}\n{self.message}"

    def _repr_html_(self) -> str:
        return Panel(heading(self.exercise, self.status), self.message, _COLOURS[self.status]).html


def heading(exercise: str, status: Status) -> str:
    return f"{status.capitalize()}: {exercise}"


@dataclass(frozen=True, repr=False)
class Panel:
    """A message in a notebook. Each line of `text` is a paragraph, and backticks mark code."""

    title: str
    text: str
    colour: str = BLUE

    @property
    def html(self) -> str:
        paragraphs = "".join(
            f'<p style="margin:.4em 0 0">{line}</p>' for line in _html(self.text).splitlines()
        )
        style = f"border-left:4px solid {self.colour};padding:.3em 1em"
        return f'<div style="{style}"><b>{_html(self.title)}</b>{paragraphs}</div>'

    def __repr__(self) -> str:
        return f"{self.title}\n{self.text}"

    def _repr_html_(self) -> str:
        return self.html


def _html(text: str) -> str:
    return re.sub(r"`([^`\n]+)`", r"<code>\1</code>", escape(text, quote=False))


class NotYet(Exception):
    """Raised by a judge: what was seen, and what was wanted."""

    def __init__(self, *, seen: str, wanted: str) -> None:
        super().__init__(f"Seen: {seen}\nWanted: {wanted}")


class Inconclusive(Exception):
    """Raised by a judge: the record cannot tell right from wrong."""
