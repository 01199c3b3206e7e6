"""A report in the two formats that code review tools show beside the lines."""

import json
from collections.abc import Collection
from pathlib import Path
from urllib.parse import quote

from dag_guardrails import _text
from dag_guardrails._catalogue import RULES
from dag_guardrails._findings import Finding
from dag_guardrails._report import Report

SARIF_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)


def github(report: Report, show: Collection[str] = ()) -> str:
    """Workflow commands. GitHub shows only ten of each kind, so conventions are only counted."""
    lines = [_command("notice", "\n".join(_text.summary(report, show)), title="dag-guardrails")]
    for each in sorted(_text.detailed(report, show), key=lambda each: each.severity != "error"):
        line = {"line": str(each.line)} if each.line else {}
        lines.append(
            _command(each.severity, _message(each), file=each.file, **line, title=each.rule)
        )
    return "\n".join(lines)


def sarif(report: Report) -> str:
    rules = [
        {
            "id": name,
            "shortDescription": {"text": rule.finds},
            "fullDescription": {"text": rule.why},
            "help": {"text": _text.explanation(name)},
        }
        for name, rule in RULES.items()
    ]
    summary = "\n".join(_text.summary(report, RULES))
    invocation = {
        "executionSuccessful": True,
        "toolExecutionNotifications": [{"level": "note", "message": {"text": summary}}],
    }
    run = {
        "tool": {"driver": {"name": "dag-guardrails", "rules": rules}},
        "invocations": [invocation],
        "results": [_result(each) for each in report.findings],
    }
    return json.dumps({"$schema": SARIF_SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2)


def _message(found: Finding) -> str:
    parts = [f"{name}:" if (name := _text.name_of(found)) else "", found.message]
    if related := found.related:
        parts.append(f"{related.role.capitalize()} {_text.position(related.file, related.line)}.")
    return " ".join(filter(None, parts))


def _command(kind: str, message: str, **properties: str) -> str:
    def escaped(text: str, characters: str) -> str:
        return "".join(f"%{ord(each):02X}" if each in characters else each for each in text)

    listed = ",".join(f"{key}=" + escaped(text, "%\r\n:,") for key, text in properties.items())
    return f"::{kind} {listed}::" + escaped(message, "%\r\n")


def _result(found: Finding) -> dict[str, object]:
    # Square brackets would make a link.
    text = _message(found).replace("\\", "\\\\").replace("[", "\\[").replace("]", "\\]")
    result: dict[str, object] = {
        "ruleId": found.rule,
        "ruleIndex": list(RULES).index(found.rule),
        "level": found.severity,
        "message": {"text": text},
        "locations": [_location(found.file, found.line)],
    }
    if related := found.related:
        place = _location(related.file, related.line) | {"message": {"text": related.role}}
        result["relatedLocations"] = [place]
    return result


def _location(file: str, line: int | None) -> dict[str, object]:
    uri = Path(file).as_uri() if Path(file).is_absolute() else quote(file, errors="surrogateescape")
    # GitHub needs a line, also for a finding about a whole file.
    place = {"artifactLocation": {"uri": uri}, "region": {"startLine": line or 1}}
    return {"physicalLocation": place}
