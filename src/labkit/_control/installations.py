"""What differs between a run on Airflow 3 and a run on Airflow 2."""

import contextlib
import json
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

from dag_triage import survey
from dag_triage.model import RunKey, Version
from dag_triage.survey import Explanation
from labkit._clients.airflow import route
from labkit._clients.clients import Clients
from labkit._control import cleanup, commands, executors, sql_source
from labkit._control.context import Context
from labkit._control.live_output import link
from labkit._control.triage_source import SqlSource
from labkit._errors import DagImportError, LabError, StackError
from labkit._evidence import import_errors
from labkit._evidence.record import Try
from labkit._polling import ticks
from labkit._stack.services import AIRFLOW2
from labkit._suggestions import suggestion

AIRFLOW2_SCHEDULER = AIRFLOW2[0]
PARSE_SECONDS = 120
_NO_WEBSERVER = "This is not available for a run on Airflow 2. Use lab.sql(…, database='airflow2')."

#: A DAG's id, and the `conf` for one run of it.
Request = tuple[str, Mapping[str, Any]]


class Installation(ABC):
    major: ClassVar[executors.Major]
    #: If false, each run starts when the one before has taken all that it may.
    starts_runs_together: ClassVar[bool]

    def __init__(self, context: Context) -> None:
        self.context = context

    def explain(
        self, dag_ids: Collection[str] | None, wanted: Callable[[RunKey], bool] = lambda _: True
    ) -> Explanation:
        """As `dag-triage why`, with every fact known."""
        with self.working(only_reads=True) as clients:
            source = SqlSource(clients, self.version)
            facts = executors.facts(clients, self.major, source.task_limits())
            return survey.explain(source, facts, dag_ids, wanted)

    def require_known(self, dag_id: str) -> None:
        """A stale DAG counts, since its runs are still there."""
        with self.working(only_reads=True) as clients:
            known = [row["dag_id"] for row in clients.metadata.rows("SELECT dag_id FROM dag")]
        if dag_id not in known:
            raise LabError(f"Airflow has no DAG called {dag_id}.{suggestion(dag_id, known)}")

    def brief_the_gate(self, clients: Clients) -> None:
        executors.brief_the_gate(clients, self.major)

    @property
    @abstractmethod
    def version(self) -> Version: ...

    @abstractmethod
    def working(self, *, only_reads: bool = False) -> contextlib.AbstractContextManager[Clients]:
        """As `Context.working`, with `metadata` reading this Airflow's database."""

    @abstractmethod
    def require_runnable(self, dag_id: str) -> None: ...

    @abstractmethod
    def stop(self, clients: Clients, runs: Sequence[RunKey]) -> None:
        """Fail these runs and no others."""

    @abstractmethod
    def delete(self, clients: Clients, run: RunKey) -> None: ...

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


class Airflow3Installation(Installation):
    major = 3
    starts_runs_together = False

    @cached_property
    def version(self) -> Version:
        major, minor, *_ = self.context.clients.airflow.call("GET", "/version")["version"].split(
            "."
        )
        return int(major), int(minor)

    def working(self, *, only_reads: bool = False) -> contextlib.AbstractContextManager[Clients]:
        return self.context.working(only_reads=only_reads)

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

    def stop(self, clients: Clients, runs: Sequence[RunKey]) -> None:
        cleanup.fail_runs(clients, only=runs)

    def delete(self, clients: Clients, run: RunKey) -> None:
        clients.airflow.delete(route("dags", run[0], "dagRuns", run[1]))

    def trigger(self, clients: Clients, requests: Sequence[Request], **fields: str) -> list[RunKey]:
        return [clients.airflow.trigger(dag_id, conf, **fields) for dag_id, conf in requests]

    def triggered_at(self, clients: Clients, run: RunKey, *, asked_at: float) -> float:
        return asked_at

    def page(self, run: RunKey) -> str:
        return self.context.clients.airflow.page("dags", run[0], "runs", run[1])

    def link(self, run: RunKey) -> str:
        return link(self.page(run), "Open in Airflow")

    def error(self, failed: Try) -> str:
        with self.working(only_reads=True) as clients:
            return sql_source.error(clients, failed)


class Airflow2Installation(Installation):
    major = 2
    # Each start costs an import of Airflow.
    starts_runs_together = True

    @property
    def version(self) -> Version:
        return 2, 11

    @contextlib.contextmanager
    def working(self, *, only_reads: bool = False) -> Iterator[Clients]:
        with self.context.working(only_reads=only_reads) as clients:
            # Its tables can still be read after a lab has killed it.
            if not (only_reads and clients.stack.changes.is_down(AIRFLOW2_SCHEDULER)):
                clients.stack.changes.require(AIRFLOW2_SCHEDULER)
            yield clients.on_airflow2()

    def require_known(self, dag_id: str) -> None:
        """`%%dag` waits only for Airflow 3, so this Airflow may be about to parse a new file."""
        try:
            super().require_known(dag_id)
        except LabError:
            if dag_id not in self.context.dags.saved_at:
                raise
            self.require_runnable(dag_id)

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

    def stop(self, clients: Clients, runs: Sequence[RunKey]) -> None:
        cleanup.fail_airflow2_runs(clients, only=runs)

    def delete(self, clients: Clients, run: RunKey) -> None:
        clients.metadata.write("DELETE FROM public.dag_run WHERE (dag_id, run_id) = (%s, %s)", run)

    def trigger(self, clients: Clients, requests: Sequence[Request], **fields: str) -> list[RunKey]:
        date = fields.get("logical_date")
        runs = [(dag, f"manual__{secrets.token_hex(4)}", conf, date) for dag, conf in requests]
        arguments = ["airflow2-trigger", json.dumps(runs)]
        commands.launch(clients.stack, AIRFLOW2_SCHEDULER, arguments, name="trigger_dag")
        return [(dag_id, run_id) for dag_id, run_id, *_ in runs]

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
