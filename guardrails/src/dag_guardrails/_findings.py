"""The rules, and what breaking one gives."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Severity = Literal["error", "warning"]
#: A file, and a line in it if that is known.
Place = tuple[str, int | None]

#: Each rule, and the lab of the course that shows its harm.
LABS = {
    "missing-pool": "01",
    "slots-exceed-pool": "01",
    "implicit-pool": "01",
    "pool-name": "01",
    "expand-too-large": "08",
    "expand-unbounded": "08",
    "sensor-no-timeout": "06",
    "sensor-holds-slot": "07",
    "sensor-ineffective-timeout": "07",
    "deferred-escapes-pool": "07",
    "top-level-network": "09",
    "import-error": "09",
    "duplicate-dag-id": "09",
}
#: No setting leaves this rule out, because a file that did not load was checked by no other rule.
ALWAYS_ON = "import-error"


class GuardrailsError(Exception):
    """The check could not run. The message names the cause and the fix."""


@dataclass(frozen=True)
class Finding:
    rule: str
    severity: Severity
    file: str
    line: int | None
    dag_id: str | None
    task_id: str | None
    message: str


class FileResult(NamedTuple):
    #: The id of each DAG that the file gave, and where it was made.
    definitions: list[tuple[str, Place]]
    findings: list[Finding]
    #: The file, or a DAG in it, did not load.
    failed: bool
    #: It loaded although a connection was stopped, and no finding says so.
    fell_back: bool = False


class Problem(NamedTuple):
    """A finding without its place. Its text names no task, so that repeats can be grouped."""

    rule: str
    text: str
    severity: Severity = "error"

    def at(
        self, file: str, line: int | None, dag_id: str | None = None, task_id: str | None = None
    ) -> Finding:
        message = f"{self.text} See lab {LABS[self.rule]} of Airflow in Production."
        return Finding(self.rule, self.severity, file, line, dag_id, task_id, message)
