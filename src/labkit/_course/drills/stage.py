"""A drill on the running stack: its nights, and all that its script may do."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date

from labkit._clients.airflow import route
from labkit._control import reconfigure
from labkit._control.context import Context
from labkit._course import deployment
from labkit._course.drills import evidence, shipping
from labkit._course.drills.evidence import Evidence
from labkit._course.drills.folder import SETTINGS_FILE
from labkit._course.drills.judging import UNFINISHED
from labkit._course.drills.variant import Variant
from labkit._course.incident_folder import POOLS_FILE
from labkit._errors import LabError
from labkit._notebook.session import Session
from labkit._polling import ticks

#: Runs in which no task's state changes for this long are not moving.
STALL_SECONDS = 20
#: A drill's task works for about 2 s, but on a busy machine it can take far longer to start.
WORK_SECONDS = 90
NIGHT_SECONDS = 300
STEP_SECONDS = 90
CALL_SECONDS = 2
_PAUSE = "UPDATE dag SET is_paused = %s WHERE dag_id = ANY(%s)"


class Stage:
    def __init__(self, context: Context, variant: Variant, nights: int, after_call: int) -> None:
        self.lab, self.variant, self.nights = Session(context), variant, nights
        self._clients, self._after_call = context.clients, after_call

    @property
    def days(self) -> list[date]:
        """The logical date of each night so far."""
        return self.variant.days(self.nights)

    def evidence(self) -> Evidence:
        self._clients.stack.require_running()
        return evidence.read(self._clients, self._after_call)

    def now(self) -> float:
        """On the clock of the mocks' log."""
        return self._clients.metadata.now().timestamp()

    def set_call_seconds(self, seconds: float = CALL_SECONDS) -> None:
        self.lab.inventory.configure(workers=self.variant.limit, seconds=seconds)

    def deploy(self, files: Mapping[str, str]) -> list[str]:
        """Returns the services that were started, stopped or restarted."""
        planned = shipping.plan(self._clients, files[SETTINGS_FILE])
        deployment.set_pools(self.lab, files[POOLS_FILE])
        changed = shipping.start_services(self._clients, planned, files)
        shipping.save_dags(self._clients, files, self.variant.feeds, self.days)
        return changed

    def begin_night(self, files: Mapping[str, str], *, first: bool = False) -> None:
        """Move the clock to the last of `days`. The scheduler then creates the runs."""
        self.call("before_night")
        query = "SELECT dag_id FROM dag WHERE NOT is_paused"
        running = [row["dag_id"] for row in self._clients.metadata.rows(query)]
        # Paused meanwhile, so that the runs start together and not in the order of parsing.
        try:
            self.pause(running)
            if first:
                self.deploy(files)
                # The services that this has replaced are no part of the incident.
                self._clients.metadata.write("DELETE FROM job WHERE state = 'failed'", [])
            else:
                shipping.save_dags(self._clients, files, self.variant.feeds, self.days)
        finally:
            self.pause(self.variant.feeds if first else running, paused=False)

    def pause(self, dag_ids: Sequence[str], *, paused: bool = True) -> None:
        self._clients.metadata.write(_PAUSE, [paused, list(dag_ids)])

    def call(self, step: str) -> object:
        """Run a function of the drill's script, if it has one of that name."""
        function = getattr(self.variant.drill.script, step, None)
        return function(self) if function else None

    def until(self, condition: Callable[[Evidence], object], seconds: float = STEP_SECONDS) -> bool:
        return any(condition(self.evidence()) for _ in ticks(seconds, every=0.3))

    def require(self, condition: Callable[[Evidence], object]) -> None:
        if not self.until(condition):
            raise LabError(
                f"The drill did not reach its next step in {STEP_SECONDS} s. Look at the runs in "
                "Airflow, and at `./labctl doctor`. Then start the drill again."
            )

    def settle(self) -> Evidence:
        """Wait until each night's runs have ended, or until they no longer move."""
        due = {(feed, day) for feed in self.variant.feeds for day in self.days}
        moved_at, before = 0.0, None
        for elapsed in ticks(NIGHT_SECONDS, every=0.5):
            seen = self.evidence()
            present = {(run.dag_id, run.day) for run in seen.runs}
            if due <= present and not any(run.state in UNFINISHED for run in seen.runs):
                break
            if (position := seen.position()) != before:
                moved_at, before = elapsed, position
            elif elapsed - moved_at > (WORK_SECONDS if seen.is_working() else STALL_SECONDS):
                break
        return seen

    def clear(self, feed: str, day: date, task_id: str | None = None, **options: bool) -> None:
        """Clear the run of that day, or one task of it. `options` are those of the REST API."""
        for run in self.evidence().runs:
            if (run.dag_id, run.day) == (feed, day):
                body = {"dag_run_id": run.run_id, "dry_run": False, "only_failed": False}
                tasks = {"task_ids": [task_id]} if task_id else {}
                path = route("dags", feed, "clearTaskInstances")
                self._clients.airflow.call("POST", path, json=body | tasks | options)

    def fail(self, feed: str, day: date, task_id: str) -> None:
        """As if the task had raised an error. The scheduler decides what follows from that."""
        self._clients.metadata.write(
            """UPDATE task_instance SET state = 'failed', start_date = now(), end_date = now()
               WHERE (dag_id, task_id) = (%s, %s) AND run_id IN (
                   SELECT run_id FROM dag_run
                   WHERE dag_id = %s AND (logical_date AT TIME ZONE 'UTC')::date = %s)""",
            [feed, task_id, feed, day],
        )

    def crash(self, service: str) -> None:
        """Kill the service, and start it again."""
        plan = self._clients.stack.changes.running()
        self.lab.services.kill(service)
        shipping.end_jobs(self._clients, [service])
        reconfigure.launch(self._clients, plan)
