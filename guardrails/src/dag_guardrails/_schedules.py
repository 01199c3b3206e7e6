"""The runs that a DAG's real timetable creates, on an installation that has no runs yet."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from typing import Any, NamedTuple

#: Each leap passes at least one run of both DAGs. For daily ones, this covers both clock changes.
MAX_LEAPS = 400
#: Beyond so many runs, a count is estimated.
MAX_COUNTED = 1000


class TimetableError(Exception):
    """A timetable can be the user's own code, which may need what the check lacks."""


class Run(NamedTuple):
    logical_date: datetime
    interval_end: datetime
    run_after: datetime


class Mismatch(NamedTuple):
    """An example of why two schedules never meet."""

    run: datetime
    wanted: datetime
    #: The other DAG's latest logical date that is not after `run`, if it has one.
    latest: datetime | None


class Schedule:
    def __init__(self, dag: Any) -> None:
        self._timetable = dag.timetable
        self._is_sub_dag = getattr(dag, "parent_dag", None) is not None
        starts = [each.start_date for each in [dag, *dag.tasks] if each.start_date]
        ends = [task.end_date for task in dag.tasks]
        self._start: datetime | None = min(starts, default=None)
        self._end = max(ends) if ends and all(ends) else dag.end_date

    @property
    def is_by_clock(self) -> bool:
        """False for no schedule, for assets, for @continuous, and for a sub-DAG."""
        if self._is_sub_dag:
            return False
        kinds = {each.__name__ for each in type(self._timetable).__mro__}
        if "AssetOrTimeSchedule" in kinds or "DatasetOrTimeSchedule" in kinds:
            return True
        return not any(
            kind.startswith(("Null", "Asset", "Dataset", "Continuous")) for kind in kinds
        )

    @property
    def has_logical_dates(self) -> bool:
        return next(self.runs(), None) is not None

    @property
    def depends_on_first_run(self) -> bool:
        """A timedelta counts from the previous run, whose time only the database knows."""
        inner = getattr(self._timetable, "timetable", self._timetable)
        return any(each.__name__.startswith("Delta") for each in type(inner).__mro__)

    def runs(self, earliest: datetime | None = None) -> Iterator[Run]:
        try:
            yield from self._runs(earliest)
        except Exception as error:
            raise TimetableError(f"a timetable raised {type(error).__name__}") from error

    def _runs(self, earliest: datetime | None) -> Iterator[Run]:
        import pendulum
        from airflow.timetables.base import TimeRestriction

        if not self.is_by_clock:
            return
        start = max(filter(None, [earliest, self._start]), default=datetime.now(UTC))
        limits = [each and pendulum.instance(each).in_tz("UTC") for each in (start, self._end)]
        restriction, last = TimeRestriction(*limits, catchup=True), None
        timetable = self._as_the_scheduler_has_it()
        while run := timetable.next_dagrun_info(
            last_automated_data_interval=last, restriction=restriction
        ):
            # A run of a partitioned DAG has no interval, and no logical date.
            if (last := run.data_interval) is None:
                return
            yield Run(last.start, last.end, run.run_after)

    def first_from(self, moment: datetime) -> datetime | None:
        """The first logical date that is not before `moment`."""
        dates = (run.logical_date for run in self.runs(moment))
        return next((date for date in dates if date >= moment), None)

    def last_until(self, moment: datetime) -> datetime | None:
        """The last logical date that is not after `moment`, within the year before it."""
        for hours in (1, 25, 24 * 32, 24 * 367):
            dates = (run.logical_date for run in self.runs(moment - timedelta(hours=hours)))
            if earlier := list(takewhile(lambda date: date <= moment, dates)):
                return earlier[-1]
        return None

    def runs_due(self, now: datetime, *, exact_up_to: int) -> tuple[int, bool]:
        """How many runs a catch-up creates, and whether that number is exact."""
        due: list[datetime] = []
        for run in islice(self.runs(), limit := max(exact_up_to + 1, MAX_COUNTED)):
            if run.run_after > now:
                return len(due), True
            due.append(run.run_after)
        if len(due) < limit:
            return len(due), True
        first, last, end = (
            each.timestamp() for each in (due[0], due[-1], min(now, self._end or now))
        )
        return limit + max(0, int((end - last) * (limit - 1) / (last - first))), False

    def _as_the_scheduler_has_it(self) -> Any:
        # From Airflow 3.2, a timetable from the SDK only holds its arguments.
        if not hasattr(self._timetable, "next_dagrun_info"):
            from airflow.serialization.encoders import coerce_to_core_timetable

            self._timetable = coerce_to_core_timetable(self._timetable)
        return self._timetable


def mismatch(waiting: Schedule, other: Schedule, delta: timedelta) -> Mismatch | None:
    """None if some run of `waiting` has a run of `other` exactly `delta` before it.

    Each side leaps to its first run that could match, so a rare schedule costs no more.
    """
    first = next(waiting.runs())
    run: datetime | None = first.logical_date
    for _ in range(MAX_LEAPS):
        if run is None or (found := other.first_from(run - delta)) is None:
            break
        if found == run - delta:
            return None
        run = waiting.first_from(found + delta)
    wanted = first.logical_date - delta
    return Mismatch(first.logical_date, wanted, other.last_until(first.logical_date))
