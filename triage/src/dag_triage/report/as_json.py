"""The result for a program. The manual describes each member."""

import json
from typing import TextIO

from dag_triage.report import advice
from dag_triage.report.result import Result
from dag_triage.why.findings import Finding

FORMAT = 1


def write(result: Result, file: TextIO) -> None:
    document = {
        "format": FORMAT,
        "airflow": {"url": result.url, "version": result.release},
        "read_at": result.snapshot.now.isoformat(),
        "complete": not result.snapshot.gaps,
        "gaps": result.snapshot.gaps,
        "notes": result.notes,
        "findings": [_finding(finding, result) for finding in result.findings],
    }
    print(json.dumps(document, indent=2), file=file)


def _finding(finding: Finding, result: Result) -> dict[str, object]:
    candidates = finding.cause.candidates
    return {
        "dag_id": finding.dag_id,
        "run_id": finding.run_id,
        "task_id": finding.task_id,
        "waiting": finding.waiting,
        "limit": finding.limit,
        "detail": finding.detail,
        "stuck": finding.stuck,
        "since": finding.since and finding.since.isoformat(),
        "evidence": finding.cause.evidence,
        "candidates": [{"limit": name, "test": advice.ADVICE[name].test} for name in candidates],
        "chain": [step._asdict() for step in finding.chain.steps],
        "deadlock": finding.chain.circular,
        "fix": advice.fix(finding),
        "link": result.link(finding),
        "lab": advice.lab(finding),
    }
