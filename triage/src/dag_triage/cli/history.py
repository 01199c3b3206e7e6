"""The commands `export`, `pools` and `replay`.

Each imports NumPy only when it runs, so that `why` starts quickly.
"""

import gc
import json
import sys
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from dag_triage import export as exporting
from dag_triage import facts, phrases
from dag_triage.cli.common import (
    FACTS,
    CaFile,
    Format,
    Output,
    Parallelism,
    TaskLimits,
    Url,
    connected,
    printing,
)
from dag_triage.errors import TriageError
from dag_triage.history import History
from dag_triage.replay import question
from dag_triage.report import document_html, document_text
from dag_triage.report.document import Document
from dag_triage.report.result import CANNOT_TELL
from dag_triage.report.terminal import printable
from dag_triage.sources import history_file

INTERRUPTED = 130
#: Between two lines of progress, when they go to a log and not to a terminal.
PROGRESS_SECONDS = 5

File = Annotated[Path, typer.Argument(metavar="FILE", help="What `dag-triage export` wrote.")]
Html = Annotated[Path | None, typer.Option(metavar="REPORT", help="Also write a page with plots.")]
PastPools = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=SLOTS",
        help="A pool's size during the history, if it has changed since.",
        rich_help_panel=FACTS,
    ),
]


def export(
    since: Annotated[
        str, typer.Option(metavar="WHEN", help="A time, or an age such as 7d or 90m.")
    ],
    output: Annotated[Path, typer.Option(metavar="FILE", help="The history file to write.")],
    url: Url = None,
    ca_file: CaFile = None,
) -> None:
    """Write the runs, their tries, the graphs and the pools to a file.

    After an interrupt, run the same command again to continue.
    """
    # Only its form is checked here. Airflow's clock decides what it means.
    exporting.start_of_period(since, datetime.max.replace(year=9000, tzinfo=UTC))
    exporting.require_replaceable(output)
    part, progress = history_file.part_of(output), _Progress()
    kept = f"What was read is kept in {part}. Run the same command again to continue."
    try:
        with connected(url, ca_file) as api:
            done = exporting.write(api, since, output, progress.show)
    except KeyboardInterrupt:
        progress.end(f"Interrupted. {kept}" if part.exists() else "Interrupted.")
        raise typer.Exit(INTERRUPTED) from None
    except TriageError:
        progress.end(kept if progress.has_begun and part.exists() else "")
        raise
    progress.end("")
    period = phrases.period(done.since.timestamp(), done.until.timestamp())
    lines = [f"Wrote {output}. Runs: {done.runs:,}. Tries: {done.tries:,}. Period: {period}."]
    lines += [f"The earlier file is now {done.earlier}."] * bool(done.earlier)
    lines += [f"Incomplete: {gap}" for gap in done.gaps]
    with printing():
        print(*map(printable, lines), sep="\n")
    raise typer.Exit(CANNOT_TELL if done.gaps else 0)


def pools(
    file: File, html: Html = None, output: Output = Format.text, past_pool: PastPools = None
) -> None:
    """Show how each pool was used: how full it was, who held it, and who waited."""
    from dag_triage import usage
    from dag_triage.report import pools_report

    given = question.sizes("--past-pool", past_pool or ())
    history = _read(file, html)
    found = usage.of_pools(history, question.past_sizes(history, given))
    past = [f"--past-pool={name}={size}" for name, size in given.items()]
    document = pools_report.document(history, found, [str(file), *past])
    _show(document, lambda: pools_report.as_json(history, found), output, html)


def replay(
    file: File,
    pool: Annotated[
        list[str] | None, typer.Option(metavar="NAME=SLOTS", help="Give a pool another size.")
    ] = None,
    move: Annotated[
        list[str] | None,
        typer.Option(
            metavar="DAG_ID:TASK_ID=POOL", help="Put tasks in another pool. * matches any."
        ),
    ] = None,
    sweep: Annotated[
        str | None, typer.Option(metavar="NAME=A,B…", help="Compare several sizes of one pool.")
    ] = None,
    html: Html = None,
    output: Output = Format.text,
    past_pool: PastPools = None,
    parallelism: Parallelism = None,
    max_active_tis_per_dag: TaskLimits = None,
    max_active_tis_per_dagrun: TaskLimits = None,
) -> None:
    """Simulate the scheduler over the history, with other pools.

    Exits 0 with a prediction, 2 on an error, and 3 if it cannot reproduce the history.
    """
    from dag_triage.replay import forecast
    from dag_triage.report import replay_report

    asked = question.Question(
        sizes=question.sizes("--pool", pool or ()),
        moves=[question.move(text) for text in move or ()],
        sweep=None if sweep is None else question.sweep(sweep),
        past_sizes=question.sizes("--past-pool", past_pool or ()),
        facts=facts.from_options(
            None,
            parallelism,
            (),
            {
                "max_active_tis_per_dag": max_active_tis_per_dag or (),
                "max_active_tis_per_dagrun": max_active_tis_per_dagrun or (),
            },
        ),
    )
    history = _read(file, html)
    found = forecast.forecast(history, asked)
    document = replay_report.document(history, found)
    _show(document, lambda: replay_report.as_json(history, found), output, html)
    raise typer.Exit(0 if found.accuracy.is_enough else CANNOT_TELL)


class _Progress:
    """On standard error: one line that changes in a terminal, and occasional lines in a log."""

    def __init__(self) -> None:
        self.has_begun, self._next = False, 0.0

    def show(self, text: str, *, always: bool = False) -> None:
        self.has_begun = True
        if sys.stderr.isatty():
            print(f"\r\x1b[K{text}", end="\n" * always, file=sys.stderr, flush=True)
        elif always or time.monotonic() > self._next:
            print(text, file=sys.stderr, flush=True)
            self._next = self._next if always else time.monotonic() + PROGRESS_SECONDS

    def end(self, text: str) -> None:
        if sys.stderr.isatty():
            print("\r\x1b[K", end="", file=sys.stderr)
        if text:
            print(printable(text), file=sys.stderr)


def _read(file: Path, html: Path | None) -> History:
    if html and html.exists() and html.suffix.lower() not in (".html", ".htm"):
        raise TriageError(f"{html} exists, and would be lost. Give --html a name like report.html.")
    # A history is millions of small objects that stay to the end. Collecting doubles the time.
    gc.disable()
    return history_file.read(file)


def _show(
    document: Document, as_json: Callable[[], Mapping[str, Any]], output: Format, html: Path | None
) -> None:
    if html:
        try:
            html.write_text(document_html.page(document), "utf-8")
        except OSError as error:
            raise TriageError(f"Cannot write {html}: {error.strerror}. Check the path.") from None
    with printing() as console:
        if output is Format.json:
            print(json.dumps(as_json()))
        else:
            document_text.write(document, console)
            if html:
                print("\n" + printable(f"Wrote {html}."))
