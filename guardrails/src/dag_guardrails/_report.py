"""The result of a check."""

import json
from dataclasses import asdict, dataclass

from dag_guardrails._baseline import Entry
from dag_guardrails._findings import Finding, Unchecked

FORMAT = 1


@dataclass(frozen=True)
class BaselineResult:
    file: str
    #: The number of findings that the baseline accepts. They are not among the report's.
    accepted: int
    #: The entries whose finding was looked for, and is gone.
    stale: tuple[Entry, ...]
    #: The numbers of entries that an update added and removed. None without an update.
    added: int | None = None
    removed: int | None = None


@dataclass(frozen=True)
class Report:
    findings: tuple[Finding, ...]
    files: int
    dags: int
    #: No errors, and with `strict` no warnings either.
    ok: bool
    #: False if no pools were declared, so that three of the rules could not be applied.
    pools_checked: bool
    #: The files that did not load, or that have a DAG which did not. Waived ones are included.
    failed_files: tuple[str, ...] = ()
    #: The files that loaded although a waived, ignored or accepted connection was stopped.
    fallback_files: tuple[str, ...] = ()
    #: The rules that are on by default, and that the settings leave out.
    ignored_rules: tuple[str, ...] = ()
    unchecked: tuple[Unchecked, ...] = ()
    strict: bool = False
    baseline: BaselineResult | None = None

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)}, indent=2)

    def __str__(self) -> str:
        from dag_guardrails import _text  # it imports this module

        return _text.report(self)
