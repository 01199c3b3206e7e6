"""`labctl drill …`"""

import json
import textwrap
from typing import TYPE_CHECKING, Annotated

import typer
from rich.markdown import Markdown

from labkit._cli.console import out, report, table
from labkit._course.drills import choosing
from labkit._stack.stack import Stack
from labkit._stack.workspace import Workspace

if TYPE_CHECKING:
    from labkit._course.drills.practice import Drills

LIST_FORMAT = 1
app = typer.Typer(
    help="Practise on a short incident, with only a symptom and Airflow's own tools.",
    no_args_is_help=True,
)


@app.command("list")
def listing(as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False) -> None:
    """Show the drills, which of them you are ready for, and which you have solved."""
    rows = [
        {
            "name": each.drill.name,
            "level": each.drill.level,
            "title": each.drill.title,
            "ready": each.ready,
            "solved": each.seconds is not None,
            "seconds": each.seconds,
        }
        for each in choosing.standings(Workspace.find().root)
    ]
    if as_json:
        print(json.dumps({"format": LIST_FORMAT, "drills": rows}, indent=2))
        return
    cells = [
        [
            *(str(row[key]) for key in ("name", "level", "title")),
            *("yes" if row[key] else "–" for key in ("ready", "solved")),
        ]
        for row in rows
    ]
    out.print(table(["Drill", "Level", "Symptom", "Ready", "Solved"], cells))
    out.print("You are ready for a drill when you have passed the core of the labs that it needs.")


@app.command()
def start(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="Default: one that you are ready for.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(help="The same seed gives the same incident. Default: random.")
    ] = None,
) -> None:
    """Empty Airflow, break it, and print the page. It takes about half a minute."""
    _show(_drills().start(name, seed=seed))


@app.command()
def deploy() -> None:
    """Ship the drill's folder to Airflow: its DAG files, its pools and its settings."""
    _show(_drills().deploy())


@app.command()
def check() -> None:
    """Judge the incident, and run the next night. Exits 0 when it is solved, and 1 when not."""
    _show(verdict := _drills().check())
    raise typer.Exit(0 if verdict.status == "passed" else 1)


@app.command()
def hint() -> None:
    """Show one more hint each time."""
    _show(_drills().hint())


@app.command()
def debrief() -> None:
    """Show your time, the diagnosis, the fix and how to prevent it. It gives away the answer."""
    out.print(Markdown(_drills().debrief().markdown), soft_wrap=False, width=min(out.width, 100))


@app.command()
def stop() -> None:
    """End the drill: empty Airflow, and restore the services. Your files are kept."""
    _show(_drills().stop())


def _drills() -> "Drills":
    from labkit._course.drills.practice import Drills  # slow to import, so not for every command

    return Drills(Stack.current(), report)


def _show(message: object) -> None:
    heading, *lines = repr(message).splitlines()
    out.print(heading, style="bold")
    # An address or a path must stay whole, so that it can be copied.
    text = textwrap.TextWrapper(min(out.width, 100), break_long_words=False, break_on_hyphens=False)
    for line in lines:
        out.print("\n" + text.fill(line))
