"""The command `dag-guardrails`."""

import argparse
import sys

from dag_guardrails._check import check
from dag_guardrails._findings import GuardrailsError


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="dag-guardrails")
    command = parser.add_subparsers(required=True, metavar="COMMAND").add_parser(
        "check",
        help="Load DAGs and check them against the rules.",
        description="Loads the DAGs as Airflow does, which RUNS THE TOP-LEVEL CODE of their files. "
        "The exit code is 0 if the check passes, 1 if it fails, and 2 if it could not run.",
    )
    command.add_argument("paths", nargs="+", metavar="PATH", help="a DAG folder, or files in one")
    command.add_argument(
        "--pools", metavar="FILE", help="the file that `airflow pools export` writes"
    )
    command.add_argument(
        "--max-expand",
        type=int,
        metavar="N",
        help="the most task instances that a mapping may make",
    )
    command.add_argument("--format", choices=["text", "json"], default="text")
    command.add_argument("--strict", action="store_true", default=None, help="fail on warnings too")
    command.add_argument(
        "--config", metavar="FILE", help="the settings file (default: the nearest pyproject.toml)"
    )
    return parser


def main() -> int:
    options = vars(_parser().parse_args())
    as_json = options.pop("format") == "json"
    try:
        report = check(*options.pop("paths"), **options)
    except GuardrailsError as error:
        print(f"dag-guardrails: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    print(report.to_json() if as_json else report)
    return 0 if report.ok else 1
