"""Everything that a check may do to the stack."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, Self

from labkit._clients.airflow import RunRefusedError
from labkit._clients.database import Database
from labkit._control import commands, executors, reconfigure, stack_files
from labkit._control.context import Context
from labkit._control.dag_files import FOLDER
from labkit._control.experiment import Experiment, MovingTask, RunTimeoutError, UnknownCallerError
from labkit._control.installations import Request
from labkit._control.runner import Runner
from labkit._control.triage_source import SqlSource
from labkit._course import notebooks
from labkit._course.checking import judging
from labkit._course.incident_folder import IncidentFolder
from labkit._course.manifest import Entry
from labkit._course.verdict import Inconclusive, NotYet, Status, Verdict
from labkit._errors import LabError
from labkit._evidence.record import Record, Try
from labkit._notebook.run import Run
from labkit._notebook.session import Session
from labkit._polling import Deadline

TIMEOUT_SECONDS = 120
_RUNNING = """
    SELECT task_id, map_index, queue, split_part(hostname, '.', 1), pid FROM task_instance
    WHERE state = 'running' ORDER BY task_id, map_index"""
_RETRYING = """
    SELECT dag_id, run_id, task_id, map_index, retry_delay_override
    FROM task_instance WHERE state = 'up_for_retry'"""


@dataclass(frozen=True)
class TaskProcess:
    """Where one task instance runs."""

    task_id: str
    map_index: int
    queue: str
    service: str
    pid: int


class CheckContext:
    def __init__(self, lab: Session, entry: Entry, context: Context, runner: Runner) -> None:
        #: What a notebook can do: see docs/reference.md.
        self.lab = lab
        self.entry = entry
        #: Has no fixed seed, so that no list of values can be memorised.
        self.random = Random()
        self.dag_files = context.dags
        #: The latest that `lab.incident` opened.
        self.incident: IncidentFolder | None = None
        self._context, self._clients, self._runner = context, context.clients, runner
        self._made_once: dict[str, tuple[Experiment, Run]] = {}

    # Preparing

    def constant(self, name: str) -> Any:
        """A constant of the lesson, such as the settings of its services."""
        return notebooks.constant(self.entry, name)

    def stop_runs(self) -> None:
        self._runner.stop()

    def start_afresh(self) -> None:
        """Put the shop's rows back, so that only the run to come can have changed them."""
        self.stop_runs()
        self._clients.mocks.restore()

    def write(self, database: str, statement: str, parameters: Sequence[Any] | None = None) -> None:
        """Change rows of one of the shop's databases, as its owner."""
        with self._context.working() as clients:
            target = clients.databases[database]
            assert isinstance(target, Database)
            target.write(statement, parameters)

    def save_rival(self, dag_id: str, source: str) -> str:
        """Save the DAG that competes with the learner's, unless it is there. Returns its id."""
        if self.dag_files.sources.get(dag_id) != source:
            self.lab.dag(dag_id, source)
        return dag_id

    def restart_workers(self) -> None:
        """The next tasks get a new parent process, as they do after a deployment."""
        changes = self._clients.stack.changes
        plan = changes.running()
        for worker in executors.workers(self._clients):
            changes.note(worker.service, changes.settings(worker.service), ready=False)
        reconfigure.launch(self._clients, plan)

    # Running

    def deadline(self) -> Deadline:
        """The time limit for one step of a check."""
        return Deadline(TIMEOUT_SECONDS)

    def launch(
        self, requests: Sequence[Request], deadline: Deadline | None = None, **fields: str
    ) -> Experiment:
        """Start the runs, with the gate holding. `fields` go into the REST API's request."""
        airflow = self._runner.airflow3
        return self._runner.start(airflow, requests, deadline or self.deadline(), **fields)

    def run_to_the_end(self, requests: Sequence[Request]) -> Record:
        """The record of runs that have finished, with success or failure."""
        return self.finish(self.launch(requests))

    def run_to_success(self, dag_ids: Sequence[str], conf: Mapping[str, Any]) -> Record:
        record = self.run_to_the_end([(dag_id, conf) for dag_id in dag_ids])
        judging.require_success(record)
        return record

    def run_until(self, requests: Sequence[Request], enough: Callable[[Record], bool]) -> Record:
        """The record when the runs have finished, or as it stood when `enough` cut them short."""
        run = self.launch(requests)
        self._clients.mocks.set_gate("auto")
        records = run.watch(self.deadline())
        record = next(each for each in records if each.finished or enough(judging.of_tasks(each)))
        run.stop()
        return judging.trusted(record)

    def hold_at_the_api(self, request: Request) -> Experiment:
        """Start a run, and return when one of its tasks is in the middle of a call to an API."""
        run = self.launch([request])
        run.settle(self.deadline())
        # It may have to pass the gate at a database first.
        while not _in_a_call(run) and self._clients.mocks.gate().held:
            run.step(self.deadline())
        if not _in_a_call(run):
            stuck = [f"`{stall.task_id}` waits. {stall.detail}" for stall in run.why()]
            run.stop()
            judging.trusted(run.record())
            raise NotYet(
                seen=" ".join(stuck) or "the run ended without a call to the inventory API.",
                wanted="the task starts, and makes its call to the API.",
            )
        return run

    def finish(self, run: Experiment) -> Record:
        """Let the runs go on. Runs that cannot finish are not yet a right answer."""

        def retry_is_too_late(_: Record, task: MovingTask) -> bool:
            if task.state != "up_for_retry":
                return False
            delay = self._delay(task.dag_id, task.task_id, task.retry_delay_override)
            return delay >= TIMEOUT_SECONDS

        run.wait(self.deadline(), in_vain=retry_is_too_late)
        if (record := run.record()).finished:
            return judging.trusted(record)
        finding = judging.unfinished(record, run.why(), waited=TIMEOUT_SECONDS)
        run.stop()
        raise finding

    # Reading

    def rows(
        self, query: str, parameters: Sequence[Any] | None = None, *, database: str = "airflow"
    ) -> list[tuple[Any, ...]]:
        with self._context.working() as clients:
            return clients.databases[database].table(query, parameters)[1]

    def error(self, failed: Try) -> str:
        """The exception at the end of a failed try's log."""
        return self._runner.airflow3.error(failed)

    def retry_delays(self) -> dict[tuple[object, ...], float]:
        """For each task instance that waits for a retry, by the first four parts of `identity`."""
        return {
            (dag_id, run_id, task_id, index): self._delay(dag_id, task_id, chosen)
            for dag_id, run_id, task_id, index, chosen in self.rows(_RETRYING)
        }

    def process_in_call(self, run: Experiment) -> TaskProcess | None:
        """The task that is in the middle of a call to an API. None if it is deferred."""
        running = (TaskProcess(*row) for row in self.rows(_RUNNING))
        callers = _in_a_call(run)
        return next((each for each in running if (each.task_id, each.map_index) in callers), None)

    def is_down(self, service: str) -> bool:
        return self._clients.stack.changes.is_down(service)

    def saved_file(self, dag_id: str) -> str:
        """Airflow's copy of a DAG's file, which also has the constants of `--using`."""
        read = ["cat", f"{FOLDER}/{dag_id}.py"]
        return commands.run(self._clients.stack, stack_files.HOST, read) + "\n"

    def timeouts_left_behind(self, database: str, pool_size: int) -> bool:
        """Whether any of PgBouncer's connections for tasks has kept a `statement_timeout`."""
        return self._clients.pgbouncer.timeouts_left_behind(database, pool_size)

    # For the kinds of exercise

    def working(self) -> contextlib.AbstractContextManager[object]:
        return self._context.working()

    def require_incident(self) -> IncidentFolder:
        if self.incident is None:
            raise LabError("You have not been paged yet. Run the cell that calls `lab.incident`.")
        return self.incident

    def once(self, exercise: str, procedure: Callable[[Self], object]) -> Experiment:
        """The experiment that `procedure` made when it was first called for this exercise."""
        if exercise not in self._made_once:
            procedure(self)
            assert self._runner.current is not None
            self._made_once[exercise] = self._runner.current, Run(self._runner.current)
        return self._made_once[exercise][0]

    def run_made_once(self, exercise: str) -> Run | None:
        return self._made_once[exercise][1] if exercise in self._made_once else None

    def verdict(self, exercise: str, procedure: Callable[[], str]) -> Verdict:
        """Call `procedure`, which returns the message of a pass or raises."""
        earlier = self._runner.current
        with self.working():
            status, message = self._outcome(procedure)
            judged = None if self._runner.current is earlier else self._runner.current
            if judged and status == "not yet":
                with contextlib.suppress(LabError):
                    if doubt := judging.doubt_about_callers(judged.record()):
                        status, message = "inconclusive", doubt
        return Verdict(exercise, status, message, Run(judged) if judged else None)

    def _outcome(self, procedure: Callable[[], str]) -> tuple[Status, str]:
        try:
            return "passed", procedure()
        except NotYet as finding:
            return "not yet", str(finding)
        except RunRefusedError as error:
            wanted = "the DAG's `params` accept the data that the check gives it."
            return "not yet", str(NotYet(seen=error.finding, wanted=wanted))
        except UnknownCallerError as finding:
            return "inconclusive", str(finding)
        except (RunTimeoutError, Inconclusive) as error:
            self._context.note_inexact()
            cause = error.finding if isinstance(error, RunTimeoutError) else error
            return "inconclusive", f"{cause} Check again."

    def _delay(self, dag_id: str, task_id: str, chosen: float | None) -> float:
        """The seconds from a failed try to the next. Backoff can only add to them."""
        if chosen is not None:
            return chosen
        source = SqlSource(self._clients, self._runner.airflow3.version)
        return source.tasks(dag_id)[task_id].retry_delay or 0


def _in_a_call(run: Experiment) -> set[tuple[str | None, int | None]]:
    return {(call.task_id, call.map_index) for call in run.record().calls if call.end is None}
