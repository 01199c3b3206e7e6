"""The result of a check, and how a judge says that an answer has not passed."""

import re
from dataclasses import dataclass
from html import escape
from typing import Literal

from labkit._notebook.run import Run

Status = Literal["passed", "not yet", "not attempted", "inconclusive"]
_COLOURS: dict[Status, str] = {
    "passed": "#009e73",
    "not yet": "#d55e00",
    "not attempted": "#888888",
    "inconclusive": "#e69f00",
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
        return panel(heading(self.exercise, self.status), self.message, _COLOURS[self.status])


def heading(exercise: str, status: Status) -> str:
    return f"{status.capitalize()}: {exercise}"


def panel(title: str, text: str, colour: str = "#0072b2") -> str:
    """HTML for plain `text`, in which each line is a paragraph and backticks mark code."""
    lines = re.sub(r"`([^`\n]+)`", r"<code>\1</code>", escape(text, quote=False)).splitlines()
    paragraphs = "".join(f'<p style="margin:.4em 0 0">{line}</p>' for line in lines)
    style = f"border-left:4px solid {colour};padding:.3em 1em"
    return f'<div style="{style}"><b>{escape(title)}</b>{paragraphs}</div>'


class NotYet(Exception):
    """Raised by a judge: what was seen, and what was wanted."""

    def __init__(self, *, seen: str, wanted: str) -> None:
        super().__init__(f"Seen: {seen}\nWanted: {wanted}")


class Inconclusive(Exception):
    """Raised by a judge: the record cannot tell right from wrong."""
