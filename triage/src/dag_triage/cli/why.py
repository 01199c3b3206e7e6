"""The command `why`."""

import sys
from difflib import get_close_matches
from enum import StrEnum
from typing import Annotated

import typer
from rich.console import Console

from dag_triage import facts, survey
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
from dag_triage.errors import NotFoundError, TriageError
from dag_triage.model import FINISHED
from dag_triage.report import as_json, terminal
from dag_triage.report.result import Result
from dag_triage.sources.rest import RestSource


class Executor(StrEnum):
    local = "local"
    celery = "celery"
    kubernetes = "kubernetes"


def why(
    dag_id: Annotated[
        str | None, typer.Argument(metavar="DAG_ID", help="Default: every DAG.")
    ] = None,
    run_id: Annotated[
        str | None, typer.Argument(metavar="RUN_ID", help="Default: every unfinished run.")
    ] = None,
    url: Url = None,
    output: Output = Format.text,
    everything: Annotated[
        bool, typer.Option("--all", help="List every finding, and not only three of each kind.")
    ] = False,
    ca_file: CaFile = None,
    executor: Annotated[Executor | None, typer.Option(rich_help_panel=FACTS)] = None,
    parallelism: Parallelism = None,
    worker: Annotated[
        list[str] | None,
        typer.Option(
            metavar="QUEUE,QUEUE=N",
            help="A Celery worker's queues and processes. Give one for every worker.",
            rich_help_panel=FACTS,
        ),
    ] = None,
    max_active_tis_per_dag: TaskLimits = None,
    max_active_tis_per_dagrun: TaskLimits = None,
) -> None:
    """Explain every waiting task and run.

    Exits 0 if every wait will end, 1 if one will not, 2 on an error, and 3 if it cannot tell.
    """
    given = facts.from_options(
        executor.value if executor else None,
        parallelism,
        worker or (),
        {
            "max_active_tis_per_dag": max_active_tis_per_dag or (),
            "max_active_tis_per_dagrun": max_active_tis_per_dagrun or (),
        },
    )
    dag_id, run_id = (name if name is None else name.strip() for name in (dag_id, run_id))
    with connected(url, ca_file) as api, Console(stderr=True).status("Reading Airflow"):
        source = RestSource(api)
        notes = [] if dag_id is None else _notes(source, dag_id, run_id)
        found = survey.explain(
            source,
            given,
            None if dag_id is None else [dag_id],
            lambda run: run_id in (None, run[1]),
        )
    if (health := found.snapshot.scheduler) and not health.alive:
        notes.append("No scheduler sends heartbeats. Until one does, no run or task will start.")
    result = Result(str(api.transport.url), api.release, found.snapshot, found.findings, notes)
    with printing() as console:
        if output is Format.json:
            as_json.write(result, sys.stdout)
        else:
            terminal.write(result, console, everything=everything)
    raise typer.Exit(result.exit_code)


def _notes(source: RestSource, dag_id: str, run_id: str | None) -> list[str]:
    """Raises for a name that Airflow does not have, which must not pass for "nothing waits"."""
    if dag_id in ("", "~") or run_id in ("", "~"):
        raise TriageError("DAG_ID and RUN_ID must each be one name. Leave them out for all.")
    if dag_id not in (dags := source.dags([dag_id])):
        raise TriageError(f"This user may not read the DAG {dag_id}, if there is one.")
    if (dag := dags[dag_id]) is None:
        nearest = get_close_matches(dag_id, [name for name, _ in source.all_dags().rows()], n=1)
        guess = f"Did you mean {nearest[0]}?" if nearest else "Check the name and the address."
        raise TriageError(f"Airflow has no DAG called {dag_id}. {guess}")
    notes = [f"{dag_id} is paused, so its schedule creates no run."] if dag.is_paused else []
    if dag.is_stale:
        notes.append(f"{dag_id} is stale: its file is gone or no longer imports.")
    if run_id is not None:
        try:
            if (run := source.run(dag_id, run_id)).state in FINISHED:
                notes.append(f"The run {run_id} has ended, with the state {run.state}.")
        except NotFoundError:
            raise TriageError(
                f"{dag_id} has no run {run_id}. Leave RUN_ID out to see all its unfinished runs."
            ) from None
    return notes
