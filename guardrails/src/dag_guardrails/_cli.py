"""The command `dag-guardrails`."""

import argparse
import os
import sys
from collections.abc import Callable
from typing import Any

from dag_guardrails import _code_review, _text
from dag_guardrails._catalogue import RULES
from dag_guardrails._check import check
from dag_guardrails._findings import GuardrailsError
from dag_guardrails._settings import require_known

_FILES = {
    "--config": "the settings file (default: the nearest pyproject.toml)",
    "--pools": "from `airflow pools export`, or Astro's airflow_settings.yaml",
    "--variables": "from `airflow variables export`, for files that read Variables at import",
    "--connections": "from `airflow connections export`, for files that read Connections at import",
    "--baseline": "the accepted findings. Only other findings are reported",
}


def _names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="dag-guardrails")
    commands = parser.add_subparsers(required=True, metavar="COMMAND", dest="command")
    add = commands.add_parser(
        "check",
        help="Load DAGs and check them against the rules.",
        description="Loads the DAGs as Airflow does, which RUNS THE TOP-LEVEL CODE of their files. "
        "The exit code is 0 if the check passes, 1 if it fails, and 2 if it could not run.",
    ).add_argument
    add("paths", nargs="+", metavar="PATH", help="a DAG folder, or files in one")
    for option, text in _FILES.items():
        add(option, metavar="FILE", help=text)
    add("--update-baseline", action="store_true", help="write today's findings to the baseline")
    add("--python-path", action="append", metavar="DIR", help="a folder that DAGs import from")
    add("--plugins-folder", metavar="DIR", help="Airflow's plugins folder")
    rules: dict[str, Any] = {"action": "extend", "type": _names, "metavar": "RULE"}
    add("--extend-select", **rules, help="also apply this opt-in rule")
    add("--show", **rules, default=[], help="list every finding of this rule, or of `all` rules")
    add("--max-expand", type=int, metavar="N", help="the most task instances of one mapping")
    add("--strict", action="store_true", default=None, help="fail on warnings too")
    add("--format", choices=["text", "json", "github", "sarif"], default="text")
    explain = commands.add_parser(
        "explain", help="Say why a rule exists, and how to fix a finding."
    )
    explain.add_argument("rule", nargs="?", metavar="RULE", help="default: list the rules")
    return parser


def _check(paths: list[str], format: str, show: list[str], **options: Any) -> tuple[str, int]:
    show = list(RULES) if "all" in show else show
    for rule in show:
        require_known(rule, RULES, "--show: there is no rule")
    report = check(*paths, **options)
    formats: dict[str, Callable[[], str]] = {
        "text": lambda: _text.report(report, show),
        "json": report.to_json,
        "github": lambda: _code_review.github(report, show),
        "sarif": lambda: _code_review.sarif(report),
    }
    return formats[format](), 0 if report.ok else 1


def _explain(rule: str | None) -> tuple[str, int]:
    if rule is None:
        return _text.catalogue(), 0
    require_known(rule, RULES, "There is no rule")
    return _text.explanation(rule), 0


def main() -> int:
    options = vars(_parser().parse_args())
    try:
        output, code = (
            _check(**options) if options.pop("command") == "check" else _explain(**options)
        )
    except GuardrailsError as error:
        print(f"dag-guardrails: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    # A message or a name may have characters that the terminal's encoding lacks.
    encoding = sys.stdout.encoding or "utf-8"
    try:
        print(output.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except BrokenPipeError:
        # The summary comes first, so people pipe the report into `head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return code
