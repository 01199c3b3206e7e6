"""Lists task instances, which are by far the longest lists, in as few requests as it can."""

import contextlib
from collections.abc import Collection, Hashable, Sequence
from datetime import timedelta

from dag_triage.errors import ForbiddenError, NotFoundError, UnreadableError
from dag_triage.model import ACTIVE, FINISHED, SILENT_SECONDS, Instance, Outcome, Run, RunKey
from dag_triage.sources import rest_rows, source
from dag_triage.sources.api import Api, route
from dag_triage.sources.listing import MAX_ROWS, ChangingError, Json, Listing, TooLongError
from dag_triage.sources.source import Instances

_EVERY_RUN = ("~", "~")
_NOT_ACTIVE = ("none", "scheduled", "up_for_retry", "up_for_reschedule", "restarting")


class InstanceReader:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._active = [s for s in ACTIVE if s != "awaiting_input" or api.version >= (3, 3)]
        self._unfinished = [*self._active, *_NOT_ACTIVE]
        # Version 1 cannot sort task instances.
        self._order = {"order_by": "id"} if api.version >= (3, 0) else {}

    def unfinished(self, runs: Collection[Run], *, everywhere: bool) -> Instances:
        keys = {run.key for run in runs}
        dag_ids = ["~"] if everywhere else sorted({dag_id for dag_id, _ in keys})
        rows, gaps = self._together(dag_ids, keys), []
        if rows is None or not everywhere:
            rows = self._run_by_run(keys) if rows is None else rows
            active = self._listing(_EVERY_RUN, {"state": self._active})
            try:
                rows += active.rows()
            except ChangingError as error:
                rows += active.seen.values()
                gaps.append(f"Could not read all the tasks that hold slots. {error}")
        # A run that has ended can have instances with no state, for ever.
        latest = {one.key: one for one in rows if one[:2] in keys or one.state in ACTIVE}
        try:
            return Instances(self._with_silence(list(latest.values())), gaps)
        except UnreadableError as error:
            gaps.append(f"Could not read the heartbeats of the running tasks. {error}")
            return Instances(list(latest.values()), gaps)

    def outcome(self, run: Run) -> Outcome:
        def convert(row: Json) -> source.Ending:
            return row["task_id"], row["state"], rest_rows.time(row["end_date"])

        path = _path(run.key)
        listing = Listing(self._api, path, self._order, "task_instances", convert, _identify)
        return source.outcome(run, listing.rows(stable=True))

    def _together(self, dag_ids: Sequence[str], runs: Collection[RunKey]) -> list[Instance] | None:
        """From one list for many runs. None where a list for each run is quicker, or must do."""
        rows: list[Instance] = []
        try:
            for dag_id in dag_ids:
                listing = self._listing((dag_id, "~"), {"state": self._unfinished})
                # Then the list may be mostly of runs that have ended.
                if listing.pages > max(len(runs), 1):
                    return None
                rows += listing.rows()
        except ForbiddenError:
            raise
        except (UnreadableError, TooLongError):
            return None
        return rows

    def _run_by_run(self, runs: Collection[RunKey]) -> list[Instance]:
        listings = {run: self._listing(run, {"state": self._unfinished}) for run in sorted(runs)}

        def count(run: RunKey) -> int:
            # Someone may have deleted the run.
            with contextlib.suppress(NotFoundError):
                return listings[run].total
            return 0

        def read(run: RunKey) -> list[Instance]:
            try:
                return listings[run].rows()
            except ChangingError:
                # With the finished ones, no row leaves the list.
                every = self._listing(run, {}).rows(stable=True)
                return [one for one in every if one.state not in FINISHED]

        # Each first page has its count, so too many are refused before the rest is read.
        totals = dict(zip(listings, self._api.map(count, listings), strict=True))
        if (total := sum(totals.values())) > MAX_ROWS:
            raise TooLongError("task instances", total)
        return [one for rows in self._api.map(read, filter(totals.get, listings)) for one in rows]

    def _with_silence(self, rows: list[Instance]) -> list[Instance]:
        """On Airflow 3 each heartbeat updates the task's row. Airflow 2 keeps them elsewhere."""
        if self._api.version < (3, 0) or not any(one.state == "running" for one in rows):
            return rows
        before = self._api.transport.now() - timedelta(seconds=SILENT_SECONDS)
        params = {"state": "running", "updated_at_lte": before.isoformat()}
        silent = {one.key for one in self._listing(_EVERY_RUN, params).rows()}
        return [
            one._replace(silent=one.key in silent) if one.state == "running" else one
            for one in rows
        ]

    def _listing(self, run: RunKey, params: Json) -> Listing[Instance]:
        params = {**params, **self._order}
        convert = rest_rows.instance
        return Listing(self._api, _path(run), params, "task_instances", convert, _identify)


def _path(run: RunKey) -> str:
    return route("dags", run[0], "dagRuns", run[1], "taskInstances")


def _identify(row: Json) -> Hashable:
    """Version 2 sorts by an id that each try gets anew."""
    return row.get("id") or (row["dag_id"], row["dag_run_id"], row["task_id"], row["map_index"])
