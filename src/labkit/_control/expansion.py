"""Times the expansion of a mapped task, and what it does to the scheduler and to another DAG."""

import math
from itertools import pairwise
from typing import Any

from dag_triage.model import RunKey
from labkit._control.context import Context
from labkit._control.installations import Request
from labkit._control.live_output import LiveLine
from labkit._errors import LabError
from labkit._polling import Deadline, ticks

#: How long to wait for the canary and the heartbeat once the rows exist.
PATIENCE_SECONDS = 300

# It leaves the new rows alone, so that looking costs the same however many there are.
_PROGRESS = """
    SELECT state IN ('success', 'failed') AS over, date_part('epoch', now()) AS now, tasks.*,
           (SELECT date_part('epoch', max(latest_heartbeat)) FROM job
            WHERE job_type = 'SchedulerJob') AS heartbeat
    FROM dag_run, LATERAL (
        SELECT bool_or(map_index = 0) AS expanded,
               bool_or(state IN ('scheduled', 'queued', 'running')) AS busy,
               date_part('epoch', min(start_date)) AS first_start,
               date_part('epoch', max(end_date) FILTER (WHERE map_index < 0)) AS last_end
        FROM task_instance
        WHERE (dag_id, run_id) = (dag_run.dag_id, dag_run.run_id) AND map_index <= 0) tasks
    WHERE (dag_id, run_id) = (%s, %s)"""
_ROWS = "SELECT count(*) FROM task_instance WHERE (dag_id, run_id) = (%s, %s) AND map_index >= 0"


class Measurement:
    def __init__(self, context: Context, canary: str) -> None:
        self._context, self._clients, self._canary_id = context, context.clients, canary
        self._canary: RunKey | None = None
        self._canary_triggered = math.nan
        self._heartbeats: set[float] = set()
        self._line = LiveLine()

    def take(self, request: Request, deadline: Deadline) -> dict[str, float]:
        """Leaves the run as it is."""
        self._clients.mocks.set_gate("hold")
        triggered = self._clients.metadata.now().timestamp()
        run = self._clients.airflow.trigger(*request)
        expanded = self._await_rows(run, deadline)
        rows = self._clients.metadata.rows(_ROWS, run)[0]["count"]
        canary_started = self._await_canary(after=expanded["now"], rows=rows)
        beats = sorted(self._heartbeats)
        recovered = beats[-1] > expanded["now"]
        return {
            "rows": rows,
            "expansion": expanded["now"] - (expanded["last_end"] or triggered),
            "heartbeat_gap": max(b - a for a, b in pairwise(beats)) if recovered else math.nan,
            "canary_delay": canary_started - self._canary_triggered,
        }

    def _await_rows(self, run: RunKey, deadline: Deadline) -> dict[str, Any]:
        for elapsed in ticks(deadline.left):
            seen = self._look(run)
            lists_are_ready = seen["expanded"] or (seen["last_end"] and not seen["busy"])
            if lists_are_ready and self._canary is None:
                self._canary_triggered = seen["now"]
                self._canary = self._clients.airflow.trigger(self._canary_id, {})
            if seen["expanded"]:
                return seen
            if seen["over"]:
                raise LabError(
                    f"The run of {run[0]} ended before any task was expanded. "
                    "Use `lab.run`, and read that run's `errors`."
                )
            age = seen["now"] - seen["heartbeat"]
            self._line.show(f"{elapsed:.0f} s: no mapped row yet. Last heartbeat {age:.0f} s ago.")
        raise LabError(
            f"No mapped row had appeared after {deadline.seconds:g} s, and the run has been "
            "stopped. Pass a longer `timeout`, or shorter lists."
        )

    def _await_canary(self, *, after: float, rows: int) -> float:
        assert self._canary is not None
        self._line.show(f"{rows:,} rows. Waiting for the canary and the next heartbeat.")
        for _ in ticks(PATIENCE_SECONDS):
            seen = self._look(self._canary)
            if seen["first_start"] and seen["heartbeat"] > after:
                break
        self._line.show(f"{rows:,} rows.")
        return seen["first_start"] or math.nan

    def _look(self, run: RunKey) -> dict[str, Any]:
        with self._context.working() as clients:
            rows = clients.metadata.rows(_PROGRESS, run)
        if not rows:
            raise LabError("This run has been deleted from Airflow. Start it again.")
        self._heartbeats.add(rows[0]["heartbeat"])
        return rows[0]
