"""Puts the commands together, and turns the lab kit's errors into messages."""

import signal
import sys

import typer

from labkit._cli import (
    authoring,
    classroom,
    drills,
    learning,
    operating,
    review,
    seat,
    teaching,
    tools,
)
from labkit._cli.console import err
from labkit._errors import LabError

app = typer.Typer(
    help="Runs the course Airflow in Production. Begin with `up`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    operating.up,
    operating.status,
    operating.logs,
    operating.doctor,
    operating.down,
    tools.task_log,
    tools.sql,
    tools.rest,
    learning.init,
    learning.progress,
    review.review,
    learning.reset,
    teaching.demo,
    teaching.site,
    authoring.test,
    authoring.verify,
    authoring.build,
    authoring.screenshots,
    authoring.lock,
):
    app.command(cls=teaching.DemoCommand if command is teaching.demo else None)(command)
app.command(context_settings=tools.AS_TYPED)(tools.airflow)
app.add_typer(drills.app, name="drill")
app.add_typer(classroom.app, name="class")
app.command(hidden=True)(seat.seat)


def main() -> None:
    # A cancelled CI job then cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="labctl")
    except LabError as error:
        err.print(str(error), style="red")
        sys.exit(1)
