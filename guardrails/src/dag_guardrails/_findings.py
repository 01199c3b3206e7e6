"""What breaking a rule gives."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from dag_guardrails._catalogue import RULES

Severity = Literal["error", "warning"]


class GuardrailsError(Exception):
    """The check could not run. The message names the cause and the fix."""


@dataclass(frozen=True)
class Related:
    """The other place of a finding that involves a factory or a helper."""

    role: Literal["made at", "read at", "called from"]
    file: str
    line: int | None


class Place(NamedTuple):
    file: str
    line: int | None = None
    related: Related | None = None


@dataclass(frozen=True)
class Finding:
    rule: str
    severity: Severity
    file: str
    line: int | None
    dag_id: str | None
    task_id: str | None
    message: str
    #: The pool, Variable or setting that it is about. A baseline compares this, not the message.
    subject: str = ""
    related: Related | None = None


@dataclass(frozen=True)
class Unchecked:
    """A rule could not be applied to something. That is neither a finding nor a pass."""

    rule: str
    dag_id: str | None
    task_id: str | None
    reason: str


class Problem(NamedTuple):
    """A finding without its place. Its text names no task, so that repeats can be grouped."""

    rule: str
    text: str
    severity: Severity = "error"
    subject: str = ""

    def at(self, place: Place, dag_id: str | None = None, task_id: str | None = None) -> Finding:
        message = f"{self.text} See lab {RULES[self.rule].lab} of Airflow in Production."
        file, line, related = place
        return Finding(
            self.rule, self.severity, file, line, dag_id, task_id, message, self.subject, related
        )
