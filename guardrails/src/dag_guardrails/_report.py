"""The result of a check, for a program and for a person."""

import json
import textwrap
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass

from dag_guardrails._findings import Finding

FORMAT = 1
PLACES_SHOWN = 5


@dataclass(frozen=True)
class Report:
    findings: tuple[Finding, ...]
    files: int
    dags: int
    #: No errors, and with `strict` no warnings either.
    ok: bool
    #: False if there was no pools file, so that three of the rules could not be applied.
    pools_checked: bool
    #: The files that did not load, or that have a DAG which did not. Waived ones are included.
    failed_files: tuple[str, ...] = ()
    #: The files that loaded although a waived or ignored connection was stopped.
    fallback_files: tuple[str, ...] = ()
    #: The rules that the settings leave out.
    ignored_rules: tuple[str, ...] = ()

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)}, indent=2)

    def __str__(self) -> str:
        counts = Counter(each.severity for each in self.findings)
        lines = [grouped(self.findings)] if self.findings else []
        lines.append(
            f"Files: {self.files}. Failed to load: {len(self.failed_files)}. DAGs: {self.dags}. "
            f"Errors: {counts['error']}. Warnings: {counts['warning']}."
        )
        if self.failed_files:
            lines.append(f"DAGs that did not load were not checked: {_some(self.failed_files)}.")
        if self.fallback_files:
            lines.append(
                "Checked with fallback values, because a connection or a read was stopped: "
                f"{_some(self.fallback_files)}."
            )
        if self.ignored_rules:
            lines.append(f"Rules that the settings turn off: {', '.join(self.ignored_rules)}.")
        if not self.pools_checked:
            lines.append("With no pools file, pools were not checked for their existence or size.")
        return "\n".join(lines)


def _some(files: tuple[str, ...]) -> str:
    more = f" and {len(files) - PLACES_SHOWN:,} more" if len(files) > PLACES_SHOWN else ""
    return ", ".join(files[:PLACES_SHOWN]) + more


def grouped(findings: tuple[Finding, ...]) -> str:
    """Each message once, above its places. Errors come last, so that they stay in view."""
    groups: dict[tuple[str, str, str], list[Finding]] = defaultdict(list)
    for each in sorted(findings, key=lambda each: (each.severity == "error", each.rule)):
        groups[each.severity, each.rule, each.message].append(each)
    lines = []
    for (severity, rule, message), members in groups.items():
        text = textwrap.fill(message, 96, break_on_hyphens=False)
        lines += [f"{severity}: {rule}", textwrap.indent(text, "  ")]
        for each in members[:PLACES_SHOWN]:
            name = ".".join(part for part in (each.dag_id, each.task_id) if part)
            lines.append(f"    {each.file}{f':{each.line}' if each.line else ''}  {name}".rstrip())
        if len(members) > PLACES_SHOWN:
            lines.append(f"    and {len(members) - PLACES_SHOWN:,} more")
        lines.append("")
    return "\n".join(lines)
