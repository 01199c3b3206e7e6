"""Decides what to ask a source, and turns the answers into findings."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from dag_triage import phrases, sensor_log
from dag_triage.errors import TriageError, UnreadableError
from dag_triage.model import Awaited, Dag, Facts, Instance, InstanceKey, Run, RunKey, Snapshot, Task
from dag_triage.sources.source import Source
from dag_triage.why.findings import Finding, find

Key = TypeVar("Key", bound=Hashable)
Answer = TypeVar("Answer")

#: Several loops of a healthy scheduler.
SECOND_LOOK_SECONDS = 3
MAX_LOGS = 200
#: The runs that sensors wait for, and apart from those, the runs that `depends_on_past` looks at.
MAX_OTHER_RUNS = 200
MAX_OBJECTIONS = 20
#: A task can seem to have one of these causes only because it was seen between two steps.
_NEED_A_SECOND_LOOK = {
    *("unknown", "executor", "scheduler"),
    *("depends_on_past", "wait_for_downstream", "external_task"),
}


@dataclass(frozen=True)
class Explanation:
    snapshot: Snapshot
    findings: Sequence[Finding]


def explain(
    source: Source,
    facts: Facts,
    dag_ids: Collection[str] | None = None,
    wanted: Callable[[RunKey], bool] = lambda _: True,
) -> Explanation:
    """Of every DAG, or of these. `wanted` chooses among their runs."""

    def asked_for(run: RunKey) -> bool:
        return (dag_ids is None or run[0] in dag_ids) and wanted(run)

    survey = _Survey(source, dag_ids)
    snapshot = survey.first_look(facts)
    findings = find(snapshot, asked_for)
    if doubtful := [finding for finding in findings if _is_doubtful(finding)]:
        snapshot = survey.second_look(snapshot, doubtful)
        findings = find(snapshot, asked_for)
    return Explanation(snapshot, findings)


def _is_doubtful(finding: Finding) -> bool:
    limits = {finding.limit, *(step.limit for step in finding.chain.steps)}
    return finding.stuck is not False and not limits.isdisjoint(_NEED_A_SECOND_LOOK)


class _Survey:
    def __init__(self, source: Source, dag_ids: Collection[str] | None) -> None:
        self._source = source
        #: Grows by the DAGs that sensors wait for. None for all.
        self._scope = None if dag_ids is None else set(dag_ids)
        self._gaps: list[str] = []
        self._listed_at = 0.0

    def first_look(self, facts: Facts) -> Snapshot:
        source = self._source
        every_run = source.runs()
        now, self._listed_at = source.now(), time.monotonic()
        instances = self._instances(every_run)
        runs = {run.key: run for run in self._in_scope(every_run)}
        # Straight after the instances, so that the two counts of a pool's slots agree.
        pools = self._attempt("the pools", source.pools)
        health = self._attempt("the health of the services", source.health) or (None, None)
        sensors = [one.awaited for one in instances if one.awaited and one.awaited.dag_id]
        # A DAG is read before its runs, or a run that was created in between would seem skipped.
        dags = self._dags(
            {*(key[0] for key in runs), *(self._scope or ()), *(str(s.dag_id) for s in sensors)}
        )
        dates = {(str(each.dag_id), at) for each in sensors for at in each.dates or ()}
        running = [one for one in instances if one[:2] in runs and runs[one[:2]].state == "running"]
        # Airflow 2 deletes the tasks of a stale DAG, and they would explain nothing.
        running = [one for one in running if not ((dag := dags.get(one.dag_id)) and dag.is_stale)]
        tasks = self._each(
            "the tasks of {}",
            source.tasks,
            {one.dag_id for one in running if one.state in (None, "up_for_retry")},
        )
        backfilled = {run.dag_id for run in runs.values() if run.run_type == "backfill"}
        targets = self._each(
            "the run of {0[0]} at {0[1]}",
            lambda key: source.run_at(*key),
            [key for key in dates if dags.get(key[0])],
            most=MAX_OTHER_RUNS,
        )
        unscheduled = {name for name, dag in dags.items() if dag and dag.next_date is None}
        never_due = any(key[0] in unscheduled for key, run in targets.items() if run is None)
        return Snapshot(
            version=source.version,
            now=now,
            runs=runs,
            instances=instances,
            dags=dags,
            pools=pools,
            scheduler=health[0],
            triggerer=health[1],
            facts=facts,
            running_runs=sum(run.state == "running" for run in every_run),
            triggers_runs=never_due and self._finds_a_trigger(instances, every_run),
            tasks=tasks,
            backfills=self._each(
                "the backfills of {}",
                source.backfills,
                backfilled if source.version >= (3, 0) else (),
            ),
            previous=self._each(
                "the run before {0[1]} of {0[0]}",
                lambda key: source.previous(runs[key]),
                _looking_back(running, tasks),
                most=MAX_OTHER_RUNS,
            ),
            targets=targets,
            gaps=tuple(self._gaps),
        )

    def second_look(self, first: Snapshot, doubtful: Sequence[Finding]) -> Snapshot:
        """The first snapshot, with what has moved since. A cause that lasts is no accident."""
        source = self._source
        unscheduled = {one[:3]: one for one in first.instances if one.state in (None, "scheduled")}
        asked = [key for f in doubtful if (key := (f.dag_id, f.run_id, f.task_id)) in unscheduled]
        # The first runs of many tasks say more than many runs of the first task.
        turns: Counter[tuple[str, str | None]] = Counter()
        order = {}
        for key in asked:
            order[key] = turns[key[0], key[2]]
            turns[key[0], key[2]] += 1
        objections = self._each(
            "Airflow's own reasons for {0[0]}.{0[2]}",
            lambda key: source.objections(unscheduled[key]),
            sorted(order, key=order.__getitem__)[:MAX_OBJECTIONS],
        )
        time.sleep(max(self._listed_at + SECOND_LOOK_SECONDS - time.monotonic(), 0))
        runs = {run.key: run for run in source.runs()}
        listing = source.instances(self._in_scope(runs.values()), everywhere=self._scope is None)
        later = {one.key: one for one in listing.rows}
        health = self._attempt("the health of the services", source.health)
        return replace(
            first,
            runs={
                key: run._replace(moved=key not in runs or runs[key].state != run.state)
                for key, run in first.runs.items()
            },
            instances=[
                _compared(one, later.get(one.key), whole=not listing.gaps)
                for one in first.instances
            ],
            objections={key: each for key, each in objections.items() if each is not None},
            scheduler=health[0] if health else first.scheduler,
            gaps=tuple(dict.fromkeys(self._gaps)),
        )

    def _instances(self, runs: Collection[Run]) -> list[Instance]:
        found: dict[InstanceKey, Instance] = {}
        logs_read: set[InstanceKey] = set()

        def with_log(key: InstanceKey) -> Instance:
            sensor = found[key]
            log = self._source.log(sensor)
            return sensor._replace(awaited=sensor_log.awaited(log, sensor.awaited or Awaited(None)))

        while True:
            listing = self._source.instances(self._in_scope(runs), everywhere=self._scope is None)
            found |= {one.key: one for one in listing.rows if one.key not in logs_read}
            self._gaps += [gap for gap in listing.gaps if gap not in self._gaps]
            sensors = [key for key, one in found.items() if one.awaited and key not in logs_read]
            logs = self._each(
                "the log of {0[0]}.{0[2]}",
                with_log,
                [key for key in sensors if not _has_dates(found[key])],
                most=max(MAX_LOGS - len(logs_read), 0),
            )
            found |= logs
            logs_read.update(sensors)
            awaited = {one.awaited.dag_id for one in found.values() if one.awaited}
            if self._scope is None or not (more := set(filter(None, awaited)) - self._scope):
                return list(found.values())
            self._scope |= more

    def _finds_a_trigger(self, instances: Sequence[Instance], runs: Collection[Run]) -> bool:
        """It need not be in a DAG that was asked for."""
        if self._scope is not None:
            try:
                instances = self._source.instances(runs, everywhere=True).rows
            except TriageError:
                return True
        return any(one.operator == "TriggerDagRunOperator" for one in instances)

    def _dags(self, dag_ids: set[str]) -> dict[str, Dag | None]:
        dags = self._attempt("the DAGs", lambda: self._source.dags(dag_ids))
        if dags is not None and (refused := dag_ids - dags.keys()):
            self._gaps.append(f"This user may not read the DAG {phrases.names(refused, 3)}.")
        return dict(dags or {})

    def _in_scope(self, runs: Iterable[Run]) -> list[Run]:
        return [run for run in runs if self._scope is None or run.dag_id in self._scope]

    def _attempt(self, what: str, ask: Callable[[], Answer]) -> Answer | None:
        try:
            return ask()
        except UnreadableError as error:
            self._gaps.append(f"Could not read {what}. {error}")
            return None

    def _each(
        self,
        what: str,
        ask: Callable[[Key], Answer],
        keys: Iterable[Key],
        most: int | None = None,
    ) -> dict[Key, Answer]:
        """The answers that could be read. `what` is a template for one key."""

        def attempt(key: Key) -> Answer | UnreadableError:
            try:
                return ask(key)
            except UnreadableError as error:
                return error

        every = sorted(keys, key=str)
        asked = every[:most]
        answers: dict[Key, Answer] = {}
        failures = []
        for key, answer in zip(asked, self._source.map(attempt, asked), strict=True):
            if isinstance(answer, UnreadableError):
                failures.append((key, str(answer)))
            else:
                answers[key] = answer
        limit = "There were more than one command reads. Name a DAG to read less."
        for failed in (failures, [(key, limit) for key in every[len(asked) :]]):
            if failed:
                more = f", or {len(failed) - 1:,} like it" if len(failed) > 1 else ""
                self._gaps.append(
                    f"Could not read {what.format(failed[0][0])}{more}. {failed[0][1]}"
                )
        return answers


def _has_dates(sensor: Instance) -> bool:
    return bool(sensor.awaited and sensor.awaited.dates)


def _looking_back(
    instances: Sequence[Instance], tasks: dict[str, Mapping[str, Task]]
) -> set[RunKey]:
    """The runs with a task that only `depends_on_past` can still hold."""
    unfinished = defaultdict(set)
    for one in instances:
        unfinished[one[:2]].add(one.task_id)
    return {
        one[:2]
        for one in instances
        if one.state is None
        and (task := tasks.get(one.dag_id, {}).get(one.task_id))
        and task.depends_on_past
        and task.upstream.isdisjoint(unfinished[one[:2]])
    }


def _compared(first: Instance, later: Instance | None, *, whole: bool) -> Instance:
    if later is None:
        return first._replace(later="ended") if whole else first
    same = all(
        getattr(first, name) == getattr(later, name) for name in ("state", "try_number", "since")
    )
    return first._replace(
        later="same" if same else "moved",
        claimed=first.claimed or later.claimed,
        silent=first.silent and later.silent,
    )
