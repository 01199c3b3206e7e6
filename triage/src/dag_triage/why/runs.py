"""The waits that hold a whole run.

These follow the queries in airflow.models.dagrun that choose runs for the scheduler.
"""

from collections import defaultdict
from functools import cache

from dag_triage import phrases
from dag_triage.model import Backfill, Run, Snapshot
from dag_triage.why.waits import MOVED, Cause, Graph, each, never, unknown

#: The scheduler looks at each running run in nearly every loop, unless it has too many.
NEGLECTED_SECONDS = 300
#: The default of max_dagruns_per_loop_to_schedule. Other runs take turns, and a backfill's do not.
RUNS_PER_LOOP, CROWDED_OUT_SECONDS = 20, 30
STALE = never("stale DAG", "The DAG's file is gone or no longer imports.")
PAUSED = never("paused", "The DAG is paused, so the scheduler passes over its runs.")


class Runs:
    def __init__(self, snapshot: Snapshot, graph: Graph, scheduler: Cause | None) -> None:
        """`scheduler` is the cause for a scheduler that is down."""
        self._snapshot, self._graph, self._scheduler = snapshot, graph, scheduler
        #: The runs that count against the limit of each DAG, or of each backfill.
        self._running: dict[tuple[str, Backfill | None], list[Run]] = defaultdict(list)
        for run in snapshot.runs.values():
            if run.state == "running" or run.moved:
                backfill = self._backfill(run)
                if backfill or not self._has_own_limit(run):
                    self._running[run.dag_id, backfill].append(run)
        self._limit = cache(self._find_limit)
        self.halts = cache(self._find_halts)
        self.neglected = cache(self._find_neglect)

    def queued(self, run: Run) -> list[Cause]:
        """Why the run has not started."""
        if halts := self.halts(run):
            return halts
        if run.moved:
            return [MOVED]
        backfill = self._backfill(run)
        if backfill and backfill.is_paused:
            fix = "Unpause the backfill on the DAG's page, or mark this run as failed."
            return [never("backfill", f"Backfill {backfill.id} is paused or cancelled.", fix=fix)]
        candidates = ["scheduler"]
        if self._has_own_limit(run) and not backfill:
            candidates.insert(0, "backfill")
        elif full := self._limit(run.dag_id, backfill):
            return [full]
        if self._snapshot.dags.get(run.dag_id) is None:
            candidates = ["paused", "stale DAG", "max_active_runs", *candidates]
        return [unknown("The run is queued, and no limit that could be read holds it.", candidates)]

    def _find_halts(self, run: Run) -> list[Cause]:
        """Why the scheduler does not look at the run's tasks."""
        if self._snapshot.version < (3, 0) and run.run_type == "backfill":
            detail = (
                "On Airflow 2 a backfill's own process starts its tasks, and not the scheduler."
            )
            fix = "Check that `airflow dags backfill` still runs. If it has ended, start it again."
            return [Cause("backfill", detail, fix=fix, uncertain=True)]
        halts = [self._scheduler] if self._scheduler else []
        if (dag := self._snapshot.dags.get(run.dag_id)) and dag.is_stale:
            halts.append(STALE)
        if dag and dag.is_paused:
            halts.append(PAUSED)
        if early := self._too_early(run):
            halts.append(early)
        return halts

    def _find_neglect(self, run: Run) -> Cause | None:
        """For a running run that nothing halts."""
        age = self._snapshot.now - run.examined_at if run.examined_at else None
        running = self._snapshot.running_runs
        crowded_out = self._has_own_limit(run) and running > RUNS_PER_LOOP
        if crowded_out and (age is None or age.total_seconds() > CROWDED_OUT_SECONDS):
            return Cause(
                "scheduler",
                "The scheduler does not get to this run, because a backfill's runs come last.",
                [f"{running} runs are running. By default one loop examines {RUNS_PER_LOOP}."],
                fix="Raise [scheduler] max_dagruns_per_loop_to_schedule, or end the stuck runs.",
                uncertain=True,
            )
        if age is None or age.total_seconds() < NEGLECTED_SECONDS:
            return None
        return Cause(
            "scheduler",
            f"The scheduler has not examined this run for {phrases.duration(age)}.",
            fix="Look for errors about this DAG in the scheduler's log. If many runs are running, "
            "compare their number with max_dagruns_per_loop_to_schedule.",
            uncertain=True,
        )

    def _too_early(self, run: Run) -> Cause | None:
        dates = [("logical date", run.logical_date)]
        if self._snapshot.version >= (3, 0):
            # Such a run starts whatever its logical date is. Only its tasks wait for that.
            dates = [("run_after", run.run_after), *(dates if run.state == "running" else ())]
        for name, at in dates:
            if at and at > self._snapshot.now:
                left = [f"That is in {phrases.duration(at - self._snapshot.now)}."]
                return Cause("run_after", f"The run's {name} is {phrases.moment(at)}.", left)
        return None

    def _find_limit(self, dag_id: str, backfill: Backfill | None) -> Cause | None:
        limited = backfill or self._snapshot.dags.get(dag_id)
        running = self._running.get((dag_id, backfill), [])
        if not limited or (limit := limited.max_active_runs) is None or len(running) < limit:
            return None
        whose = f"backfill {backfill.id}" if backfill else "this DAG"
        return Cause(
            "backfill" if backfill else "max_active_runs",
            f"Runs of {whose} under way: {len(running)}, of {limit} allowed.",
            [f"Held by {phrases.names([run.run_id for run in running], 3)}."] if running else [],
            inputs=each(self._graph.run(run.key) for run in running),
            needed=len(running) - limit + 1,
        )

    def _has_own_limit(self, run: Run) -> bool:
        return self._snapshot.version >= (3, 0) and run.run_type == "backfill"

    def _backfill(self, run: Run) -> Backfill | None:
        """The REST API does not name a run's backfill. A later backfill takes over its dates."""
        if not (self._has_own_limit(run) and run.logical_date):
            return None
        covering = (
            backfill
            for backfill in self._snapshot.backfills.get(run.dag_id, ())
            if backfill.first_date <= run.logical_date <= backfill.last_date
        )
        return max(covering, key=lambda backfill: backfill.id, default=None)
