"""The command line."""

import io
import sys
import traceback

import typer

from dag_triage.cli import history, why
from dag_triage.errors import TriageError
from dag_triage.report import terminal
from dag_triage.report.result import FAILED

# Typer's own tracebacks can show local variables, and so a password.
app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, no_args_is_help=True)
for command in (why.why, history.export, history.pools, history.replay):
    app.command()(command)


@app.callback()
def _tool() -> None:
    """Explains a running Airflow, and sizes its pools, through its REST API. It only reads.

    Sign in with DAG_TRIAGE_TOKEN, or with DAG_TRIAGE_USERNAME and DAG_TRIAGE_PASSWORD.
    """


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="dag-triage")
    except TriageError as error:
        print(f"dag-triage: {terminal.printable(str(error))}", file=sys.stderr)
        sys.exit(FAILED)
    except Exception:
        traceback.print_exc()
        sys.exit(FAILED)
