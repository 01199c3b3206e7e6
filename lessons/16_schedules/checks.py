"""Lab 16's exercises. Each check lets the DAG's schedule run, and reads the rows that it loaded."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple
from urllib.parse import quote
from zoneinfo import ZoneInfo

from labkit._course.checking.check_context import TIMEOUT_SECONDS, CheckContext
from labkit._course.exercise import DagExercise
from labkit._course.verdict import Inconclusive, NotYet
from labkit._polling import ticks

HOUR = timedelta(hours=1)
# One statement, so that no run can be created between the two readings.
_RUNS = """
    SELECT run_id, run_after, state, next_dagrun_create_after <= now()
    FROM dag LEFT JOIN dag_run USING (dag_id) WHERE dag_id = %s ORDER BY run_after"""


class ScheduledRun(NamedTuple):
    run_id: str
    due: datetime
    state: str


class Row(NamedTuple):
    paid_at: datetime
    loaded_by: str | None


@dataclass(frozen=True)
class Days:
    """The three days that a DAG must load, each in a run that is due when the day ends."""

    first: date
    zone: str

    def midnight(self, number: int) -> datetime:
        # In UTC, because Python adds to a local time as if the clocks never changed.
        day = self.first + timedelta(days=number)
        return datetime.combine(day, time(), ZoneInfo(self.zone)).astimezone(UTC)

    @property
    def due(self) -> list[datetime]:
        return [self.midnight(number) for number in (1, 2, 3)]

    def allows(self, due: datetime) -> bool:
        """A trigger timetable also has a run at `start_date`, with nothing to load."""
        return due in (self.midnight(0), *self.due)

    @property
    def payments(self) -> dict[datetime, datetime]:
        """The time of each payment, and the time at which the run that must load it is due."""
        start = self.midnight(0)
        times = [start + n * HOUR for n in range((self.due[-1] - start) // HOUR)]
        return {at: min(due for due in self.due if due > at) for at in times}

    def name(self, moment: datetime) -> str:
        local = moment.astimezone(ZoneInfo(self.zone))
        return f"{local:%H:%M %Z} on {local.day} {local:%B}"


MARCH = Days(date(2026, 3, 1), "UTC")
OCTOBER = Days(date(2026, 10, 24), "Europe/Berlin")


def exactly_once(context: CheckContext) -> str:
    dag_id = "load_payments"
    with _from_the_start(context, dag_id):
        runs = _finished_runs(context, dag_id, MARCH)
        judge_days(MARCH, runs, _loaded(context))
        # The middle day, so that a careless delete can harm the day before or the day after.
        middle = next(run for run in runs if run.due == MARCH.due[1])
        day = [at for at, due in MARCH.payments.items() if due == middle.due]
        lost = context.random.sample(day[1:-1], 6)
        context.write("analytics", "DELETE FROM loaded_payments WHERE paid_at = ANY(%s)", [lost])
        path = f"/dags/{dag_id}/dagRuns/{quote(middle.run_id)}/clear"
        context.lab.rest("POST", path, json={"dry_run": False}).raise_for_status()
        return judge_repeated(_finished_runs(context, dag_id, MARCH), _loaded(context))


def local_day(context: CheckContext) -> str:
    dag_id = "berlin_payments"
    with _from_the_start(context, dag_id):
        return judge_days(OCTOBER, _finished_runs(context, dag_id, OCTOBER), _loaded(context))


@contextlib.contextmanager
def _from_the_start(context: CheckContext, dag_id: str) -> Iterator[None]:
    """Afterwards the DAG is paused, so that a schedule with no end cannot go on."""
    files, path = context.dag_files, f"/dags/{dag_id}"
    source, constants = files.sources[dag_id], files.constants[dag_id]
    files.delete(dag_id)
    context.stop_runs()
    context.lab.empty_loaded_payments()
    files.save(dag_id, source, constants)
    try:
        context.lab.rest("PATCH", path, json={"is_paused": False}).raise_for_status()
        yield
    finally:
        context.lab.rest("PATCH", path, json={"is_paused": True})
        context.stop_runs()


def _finished_runs(context: CheckContext, dag_id: str, days: Days) -> list[ScheduledRun]:
    """Returns early if a run is due at a wrong time, because hundreds more may follow."""
    for _ in ticks(TIMEOUT_SECONDS, every=0.2):
        rows = context.rows(_RUNS, [dag_id])
        runs = [ScheduledRun(*row[:3]) for row in rows if row[0]]
        busy = any(row[3] for row in rows) or any(r.state in ("queued", "running") for r in runs)
        if not busy or not all(days.allows(run.due) for run in runs):
            return runs
    waits = " ".join(dict.fromkeys(context.lab.why(dag_id).detail))
    raise Inconclusive(f"The runs had not ended after {TIMEOUT_SECONDS} s. {waits}".strip())


def _loaded(context: CheckContext) -> list[Row]:
    query = "SELECT paid_at, loaded_by FROM loaded_payments"
    rows = context.rows(query, database="analytics")
    return [Row(paid_at.astimezone(UTC), loaded_by) for paid_at, loaded_by in rows]


def judge_days(days: Days, runs: Sequence[ScheduledRun], rows: Sequence[Row]) -> str:
    _require_runs(days, runs)
    if faults := _faults(days, rows):
        raise NotYet(seen=faults, wanted="each payment of the three days is loaded exactly once.")
    _require_own_days(days, runs, rows)
    counts = [sum(row.loaded_by == run.run_id for row in rows) for run in runs[-3:]]
    return "The three runs loaded {}, {} and {} payments, each exactly once.".format(*counts)


def judge_repeated(runs: Sequence[ScheduledRun], rows: Sequence[Row]) -> str:
    after = "the first loads were right. Then the run for 2 March was cleared, and"
    wanted = "a run that is repeated leaves each payment there exactly once."
    if any(run.state != "success" for run in runs):
        raise NotYet(seen=f"{after} it failed.", wanted=wanted)
    if faults := _faults(MARCH, rows):
        raise NotYet(seen=f"{after} now {faults}", wanted=wanted)
    return f"Each of the {len(rows)} payments was there exactly once, also after a run was cleared."


def _require_runs(days: Days, runs: Sequence[ScheduledRun]) -> None:
    wanted = "runs that are due at {}, at {} and at {}.".format(*map(days.name, days.due))
    due = [run.due for run in runs]
    if not runs:
        raise NotYet(seen="the scheduler created no run.", wanted=wanted)
    if wrong := [at for at in due if not days.allows(at)]:
        raise NotYet(seen=f"a run was due at {days.name(wrong[0])}.", wanted=wanted)
    if missing := [at for at in days.due if at not in due]:
        raise NotYet(seen=f"no run was due at {days.name(missing[0])}.", wanted=wanted)
    if failed := [run for run in runs if run.state != "success"]:
        raise NotYet(
            seen=f"the run that was due at {days.name(failed[0].due)} failed. "
            "Read its task's log in Airflow's UI.",
            wanted="every run succeeds.",
        )


def _faults(days: Days, rows: Sequence[Row]) -> str:
    """A sentence about the payments that are not there exactly once. Empty if there are none."""
    loaded, wanted = Counter(row.paid_at for row in rows), days.payments
    kinds = {
        "missing": [at for at in wanted if at not in loaded],
        "there more than once": [at for at in wanted if loaded[at] > 1],
        "from outside the three days": [at for at in loaded if at not in wanted],
    }
    found = [
        f"1 payment is {kind} ({days.name(times[0])})"
        if len(times) == 1
        else f"{len(times)} payments are {kind} (the first: {days.name(min(times))})"
        for kind, times in kinds.items()
        if times
    ]
    return f"{', and '.join(found)}." if found else ""


def _require_own_days(days: Days, runs: Sequence[ScheduledRun], rows: Sequence[Row]) -> None:
    due_of: dict[str | None, datetime] = {run.run_id: run.due for run in runs}
    wanted, right = "each run loads the day before, and writes its `run_id`.", days.payments
    for row in sorted(rows, key=lambda row: row.paid_at):
        if row.loaded_by not in due_of:
            raise NotYet(seen="a row's `loaded_by` is not the id of a run.", wanted=wanted)
        if (due := due_of[row.loaded_by]) != right[row.paid_at]:
            raise NotYet(
                seen=f"the payment of {days.name(row.paid_at)} was loaded by the run that was "
                f"due at {days.name(due)}.",
                wanted=wanted,
            )


EXERCISES = [
    DagExercise(
        name="exactly_once",
        dag_id="load_payments",
        procedure=exactly_once,
        minutes=10,
        hints=(
            "The check shows one fault at a time. Which argument decides whether past days get "
            "runs? Which timetable gives a run the day before? See sections 2 and 3.",
            "`BETWEEN` includes both ends, so two runs load the payment at midnight. And a run "
            "that only inserts will add its rows again when it is cleared.",
            'Set `catchup=True` and `schedule=CronDataIntervalTimetable("0 0 * * *", '
            'timezone="UTC")`, which you import from `airflow.sdk`. Compare `paid_at` with `>=` '
            "and `<`. Before the `INSERT`, add a `DELETE FROM loaded_payments` with the same "
            "condition.",
        ),
        lesson="The timetable and `catchup` decide which intervals get a run. The SQL decides "
        "whether a run can be repeated. You need both, because retries and clears repeat runs.",
    ),
    DagExercise(
        name="local_day",
        dag_id="berlin_payments",
        procedure=local_day,
        minutes=6,
        hints=(
            "How many hours does 25 October have in Berlin? How many does the run's interval have?",
            "Use the timetable whose interval goes from one scheduled time to the next. Its last "
            "run is due one day after `end_date`.",
            'Use `CronDataIntervalTimetable("0 0 * * *", timezone="Europe/Berlin")`, with '
            "`end_date` on 26 October. Import it from `airflow.sdk`.",
        ),
        lesson="A local day is not always 24 hours long. In spring, the starter would load one "
        "hour twice.",
    ),
]
