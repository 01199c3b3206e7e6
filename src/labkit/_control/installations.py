"""What differs between a run on Airflow 3 and a run on Airflow 2."""

import contextlib
import json
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any, ClassVar

from labkit._clients.clients import Clients
from labkit._control import commands, executors, sql_source
from labkit._control.context import Context
from labkit._control.live_output import link
from labkit._errors import DagImportError, LabError, StackError
from labkit._evidence import import_errors, why
from labkit._evidence.record import Try
from labkit._evidence.why import RunKey, Stall, Worker
from labkit._polling import ticks
from labkit._stack.services import AIRFLOW2
from labkit._suggestions import suggestion

AIRFLOW2_SCHEDULER = AIRFLOW2[0]
PARSE_SECONDS = 120
_NO_WEBSERVER = "Airflow 2 runs here without its webserver. Use lab.sql(…, database='airflow2')."

#: A DAG's id, and the `conf` for one run of it.
Request = tuple[str, Mapping[str, Any]]


class Installation(ABC):
    #: If false, each run starts when the one before has taken all that it may.
    starts_runs_together: ClassVar[bool]
    #: Shown when nothing more can start.
    advice: ClassVar[str]

    def __init__(self, context: Context) -> None:
        self.context = context

    @abstractmethod
    def working(self) -> contextlib.AbstractContextManager[Clients]:
        """As `Context.working`, with `metadata` reading this Airflow's database."""

    @abstractmethod
    def require_runnable(self, dag_id: str) -> None: ...

    @abstractmethod
    def brief_the_gate(self, clients: Clients) -> None: ...

    @abstractmethod
    def trigger(self, clients: Clients, requests: Sequence[Request], **fields: str) -> list[RunKey]:
        """`fields` are those of the REST API's request for a run."""

    @abstractmethod
    def triggered_at(self, clients: Clients, run: RunKey, *, asked_at: float) -> float: ...

    @abstractmethod
    def page(self, run: RunKey) -> str: ...

    @abstractmethod
    def link(self, run: RunKey) -> str:
        """HTML for the end of the progress line."""

    @abstractmethod
    def error(self, failed: Try) -> str: ...

    @abstractmethod
    def why(self, runs: Sequence[RunKey]) -> list[Stall]: ...


class Airflow3Installation(Installation):
    starts_runs_together = False
    advice = "Nothing more can start: ask lab.why(run)."

    def working(self) -> contextlib.AbstractContextManager[Clients]:
        return self.context.working()

    def require_runnable(self, dag_id: str) -> None:
        if dag_id in self.context.dags.rejected:
            raise LabError(
                f"The latest `%%dag {dag_id}` cell did not load. Correct it and run it again."
            )
        rows = self.context.clients.metadata.rows("SELECT dag_id FROM dag WHERE NOT is_stale")
        if dag_id not in (known := [row["dag_id"] for row in rows]):
            raise LabError(
                f"Airflow has no DAG called {dag_id}. Run its `%%dag {dag_id}` cell."
                f"{suggestion(dag_id, known)}"
            )

    def brief_the_gate(self, clients: Clients) -> None:
        executors.brief_the_gate(clients)

    def trigger(self, clients: Clients, requests: Sequence[Request], **fields: str) -> list[RunKey]:
        return [clients.airflow.trigger(dag_id, conf, **fields) for dag_id, conf in requests]

    def triggered_at(self, clients: Clients, run: RunKey, *, asked_at: float) -> float:
        return asked_at

    def page(self, run: RunKey) -> str:
        return self.context.clients.airflow.page("dags", run[0], "runs", run[1])

    def link(self, run: RunKey) -> str:
        return link(self.page(run), "Open in Airflow")

    def error(self, failed: Try) -> str:
        with self.working() as clients:
            return sql_source.error(clients, failed)

    def why(self, runs: Sequence[RunKey]) -> list[Stall]:
        with self.working() as clients:
            return why.stalls(sql_source.snapshot(clients), runs)


class Airflow2Installation(Installation):
    # Each start costs an import of Airflow.
    starts_runs_together = True
    advice = "Nothing more can start: see run.tries."

    @contextlib.contextmanager
    def working(self) -> Iterator[Clients]:
        with self.context.working() as clients:
            clients.stack.changes.require(AIRFLOW2_SCHEDULER)
            yield clients.on_airflow2()

    def require_runnable(self, dag_id: str) -> None:
        """Waits until this Airflow has parsed the latest text too."""
        errors = """SELECT stacktrace FROM import_error
                    WHERE regexp_replace(filename, '.*/', '') = %s AND timestamp > %s"""
        parsed = "SELECT dag_id FROM dag WHERE dag_id = %s AND last_parsed_time > %s AND is_active"
        with self.working() as clients:
            if (saved := self.context.dags.saved_at.get(dag_id)) is None:
                raise LabError(f"No cell has saved {dag_id}. Run its `%%dag {dag_id}` cell.")
            for _ in ticks(PARSE_SECONDS):
                clients.stack.require_running()
                if found := clients.metadata.rows(errors, [f"{dag_id}.py", saved]):
                    raise DagImportError(
                        f"Airflow 2 could not import {dag_id}.py:\n"
                        f"{import_errors.for_cell(found[0]['stacktrace'], f'{dag_id}.py')}"
                    )
                if clients.metadata.rows(parsed, [dag_id, saved]):
                    return
        raise StackError(
            f"Airflow 2 did not find {dag_id} in {PARSE_SECONDS} s. If its scheduler has "
            "standalone_dag_processor set, airflow2-dag-processor must run too."
        )

    def brief_the_gate(self, clients: Clients) -> None:
        processes = int(executors.setting(clients, AIRFLOW2_SCHEDULER, "core.parallelism"))
        clients.mocks.watch("airflow2", [asdict(Worker(AIRFLOW2_SCHEDULER, processes, None))])

    def trigger(self, clients: Clients, requests: Sequence[Request], **fields: str) -> list[RunKey]:
        runs = [(dag_id, f"manual__{secrets.token_hex(4)}", conf) for dag_id, conf in requests]
        arguments = ["airflow2-trigger", json.dumps(runs)]
        commands.launch(clients.stack, AIRFLOW2_SCHEDULER, arguments, name="trigger_dag")
        return [(dag_id, run_id) for dag_id, run_id, _ in runs]

    def triggered_at(self, clients: Clients, run: RunKey, *, asked_at: float) -> float:
        """The import of Airflow that came before is no part of the run."""
        [row] = clients.metadata.rows("SELECT queued_at FROM dag_run WHERE run_id = %s", [run[1]])
        return float(row["queued_at"].timestamp())

    def page(self, run: RunKey) -> str:
        raise LabError(_NO_WEBSERVER)

    def link(self, run: RunKey) -> str:
        return "On Airflow 2."

    def error(self, failed: Try) -> str:
        raise LabError(_NO_WEBSERVER)

    def why(self, runs: Sequence[RunKey]) -> list[Stall]:
        raise LabError(
            "lab.why knows only the limits of Airflow 3, and this run is on Airflow 2. "
            "Read `run.tries`, or use lab.sql(…, database='airflow2')."
        )
