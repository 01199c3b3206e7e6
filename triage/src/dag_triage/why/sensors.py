"""The wait of an ExternalTaskSensor, for a run or a task of another DAG."""

from datetime import datetime, timedelta
from functools import cache

from dag_triage import phrases
from dag_triage.model import FINISHED, Awaited, Dag, Outcome, Snapshot
from dag_triage.why.waits import Cause, Graph, Wait, each, never

LIMIT = "external_task"
#: The clocks of two workers differ, and a task's state is saved a little after its end.
_CLOCK_MARGIN = timedelta(seconds=2)
_WRONG_DATE = (
    "Compare that date with the logical dates of the other DAG's runs. Then correct "
    "execution_delta or execution_date_fn, or create the missing run."
)


class Sensors:
    def __init__(self, snapshot: Snapshot, graph: Graph, scheduler: Cause | None) -> None:
        """`scheduler` is the cause for a scheduler that is down."""
        self._snapshot, self._graph, self._scheduler = snapshot, graph, scheduler
        self.cause = cache(self._find_cause)

    def _find_cause(self, awaited: Awaited) -> Cause:
        dag_id = awaited.dag_id
        if dag_id and dag_id in self._snapshot.dags and self._snapshot.dags[dag_id] is None:
            detail = f"It waits for the DAG {dag_id}, which does not exist."
            return never(LIMIT, detail, fix="Correct external_dag_id, or deploy that DAG.")
        if dag_id is None or not awaited.dates:
            return Cause(
                LIMIT,
                f"It waits for {dag_id or 'another DAG'}, at a logical date that is not known.",
                ["No date could be read from its log. A deferred sensor does not log one."],
                fix="Work out the date from the sensor's execution_delta or execution_date_fn, "
                "and look for that run.",
                uncertain=True,
            )
        causes = [self._at(awaited, dag_id, date) for date in awaited.dates]
        if len(causes) == 1:
            return causes[0]
        for cause in causes:
            if (cause.needed or 0) > 0 and not cause.inputs:
                return cause
        detail = f"It waits for {phrases.count(len(causes), 'run')} of {dag_id}."
        return Cause(LIMIT, detail, [cause.detail for cause in causes[:3]], inputs=each(causes))

    def _at(self, awaited: Awaited, dag_id: str, date: datetime) -> Cause:
        wanted = f"It waits for the run of {dag_id} at {phrases.moment(date)}"
        dag = self._snapshot.dags.get(dag_id)
        if dag is None or (dag_id, date) not in self._snapshot.targets:
            return Cause(LIMIT, f"{wanted}, which could not be read.", uncertain=True)
        if outcome := self._snapshot.targets[dag_id, date]:
            return self._existing(awaited, outcome)
        reason, comes = _forecast(dag, date)
        detail = f"{wanted}, which does not exist."
        if dag.next_date is None and self._snapshot.triggers_runs:
            comes, reason = None, f"{reason} A TriggerDagRunOperator may still create it."
        if comes is False:
            return never(LIMIT, detail, [reason], _WRONG_DATE)
        if comes is None:
            return Cause(LIMIT, detail, [reason], fix=_WRONG_DATE, uncertain=True)
        return self._coming(dag_id, dag, f"{wanted}, which does not exist yet.", reason)

    def _coming(self, dag_id: str, dag: Dag, detail: str, reason: str) -> Cause:
        if dag.is_paused or dag.is_stale:
            state = "stale" if dag.is_stale else "paused"
            fix = "Repair that DAG's file." if dag.is_stale else "Unpause that DAG."
            return never(LIMIT, detail, [reason, f"{dag_id} is {state}."], fix)
        if self._scheduler:
            evidence = [reason, self._scheduler.detail]
            return Cause(LIMIT, detail, evidence, inputs=each([self._scheduler]))
        # The scheduler creates no run while the DAG has as many unfinished ones as it allows.
        runs = [run for run in self._snapshot.runs.values() if run.dag_id == dag_id]
        runs = [run for run in runs if run.run_type != "backfill"]
        surplus = len(runs) - (dag.max_active_runs or len(runs) + 1) + 1
        inputs = each(self._graph.run(run.key) for run in runs)
        return Cause(LIMIT, detail, [reason], inputs=inputs, needed=surplus)

    def _existing(self, awaited: Awaited, outcome: Outcome) -> Cause:
        run, names = outcome.run, list(awaited.task_ids)
        if awaited.task_group:
            names = [name for name in outcome.states if name.startswith(f"{awaited.task_group}.")]
        place = f"{run.dag_id}, run {run.run_id}"
        if missing := set(names) - outcome.states.keys():
            detail = f"It waits for {phrases.names(missing)}, which is not a task in {place}."
            return never(LIMIT, detail, fix="Correct external_task_id.")
        if not names:
            states: set[str | None] = {run.state}
            detail, ended_at = f"It waits for {place}", run.ended_at
            waits: list[Wait] = [self._graph.run(run.key)]
        else:
            states = {state for name in names for state in outcome.states[name]}
            detail = f"It waits for {phrases.names(names)} in {place}"
            ended_at = max(filter(None, map(outcome.ended_at.get, names)), default=run.ended_at)
            waits = [self._graph.task((*run.key, name)) for name in names]
        detail += f", which {phrases.in_state(states)}."
        if run.state not in FINISHED and states - set(FINISHED):
            # A task group whose tasks have no prefix could not be told from the rest of the run.
            whole_run = bool(awaited.task_group) and not names
            failed = bool(states & {"failed", "upstream_failed"})
            if whole_run:
                return Cause(LIMIT, detail, uncertain=True)
            return Cause(LIMIT, detail, inputs=each(waits), uncertain=failed)
        if ended_at and awaited.poked_at and awaited.poked_at > ended_at + _CLOCK_MARGIN:
            # Marking a failed task as successful keeps its end date.
            if states == {"success"}:
                fix = (
                    "If that state is new, wait for the next poke. Otherwise check allowed_states."
                )
                return Cause(LIMIT, detail, fix=fix, uncertain=True)
            fix = (
                "Clear that task or run, or mark the sensor as failed. Set the sensor's "
                "failed_states and skipped_states, so that it stops waiting next time."
            )
            return never(LIMIT, detail, ["The sensor has poked since then, and still waits."], fix)
        evidence = ["The sensor's log shows no poke since then."]
        return Cause(LIMIT, detail, evidence, uncertain=states != {"success"})


def _forecast(dag: Dag, date: datetime) -> tuple[str, bool | None]:
    """Whether the DAG's schedule will create a run at this date, and how that is known."""
    if dag.next_date is None:
        return "No schedule will create a run of that DAG.", False
    if date == dag.next_date:
        return "It is the next run on that DAG's schedule.", True
    reason = f"That DAG's next scheduled run has the logical date {phrases.moment(dag.next_date)}."
    # No other run begins inside the next run's data interval.
    passed = date < (dag.next_interval_end or dag.next_date)
    return reason, False if passed else None
