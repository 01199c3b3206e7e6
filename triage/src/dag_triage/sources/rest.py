"""Answers a survey's questions through the REST API, with the rights of a Viewer.

It never reads /config. Few users may, and it shows the API server's settings, which need not be
the scheduler's.
"""

import contextlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import datetime
from operator import itemgetter

from dag_triage.errors import ForbiddenError, NotFoundError, UnreadableError
from dag_triage.model import Backfill, Dag, Health, Instance, Outcome, Pool, Run, Task, Version
from dag_triage.sensor_log import Line
from dag_triage.sources import rest_rows, source
from dag_triage.sources.api import Api, route
from dag_triage.sources.listing import PAGE, Json, Listing
from dag_triage.sources.rest_instances import InstanceReader
from dag_triage.sources.source import Instances, Item, Result

#: Up to so many DAGs are asked for by name, without a look at the list of all.
_FEW_DAGS = 4


class RestSource:
    def __init__(self, api: Api) -> None:
        """`api` is connected."""
        self._api = api
        self._second = api.version >= (3, 0)
        self._date = "logical_date" if self._second else "execution_date"
        self._instances = InstanceReader(api)
        self._catchup: dict[str, bool] = {}

    @property
    def version(self) -> Version:
        return self._api.version

    def now(self) -> datetime:
        return self._api.transport.now()

    def map(self, ask: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        return self._api.map(ask, items)

    def health(self) -> tuple[Health, Health]:
        body = self._api.get("monitor/health" if self._second else "health")
        if body["metadatabase"]["status"] != "healthy":
            raise UnreadableError("Airflow reports that its database is unhealthy.")
        return rest_rows.health(body, "scheduler"), rest_rows.health(body, "triggerer")

    def pools(self) -> Mapping[str, Pool]:
        order = {"order_by": "id"}
        listing = Listing(self._api, "pools", order, "pools", rest_rows.pool, itemgetter("name"))
        pools = dict(listing.rows())
        # Airflow always has this one, so the list was cut down to what the user may see.
        if "default_pool" not in pools:
            raise UnreadableError("This user may see only some of them.")
        return pools

    def runs(self) -> Sequence[Run]:
        params = {"state": ["queued", "running"], "order_by": "id"}
        identify = itemgetter("dag_id", "dag_run_id")
        path = route("dags", "~", "dagRuns")
        return Listing(self._api, path, params, "dag_runs", rest_rows.run, identify).rows()

    def run(self, dag_id: str, run_id: str) -> Run:
        return rest_rows.run(self._api.get(route("dags", dag_id, "dagRuns", run_id)))

    def instances(self, runs: Collection[Run], *, everywhere: bool) -> Instances:
        return self._instances.unfinished(runs, everywhere=everywhere)

    def dags(self, dag_ids: Collection[str]) -> Mapping[str, Dag | None]:
        found: dict[str, Dag | None] = {}
        if len(dag_ids) > _FEW_DAGS and (every := self.all_dags()).pages < len(dag_ids):
            found = {dag_id: dag for dag_id, dag in every.rows() if dag_id in dag_ids}
        # Only an answer about the DAG itself tells one that is hidden from one that is absent.
        for answer in self.map(self._dag, sorted(set(dag_ids) - found.keys())):
            found |= answer
        return found

    def all_dags(self) -> Listing[tuple[str, Dag]]:
        def convert(row: Json) -> tuple[str, Dag]:
            return row["dag_id"], rest_rows.dag(row)

        params = {"order_by": "dag_id", "exclude_stale" if self._second else "only_active": False}
        return Listing(self._api, "dags", params, "dags", convert, itemgetter("dag_id"))

    def tasks(self, dag_id: str) -> Mapping[str, Task]:
        rows = self._api.get(route("dags", dag_id, "tasks"))["tasks"]
        return source.with_upstream({row["task_id"]: rest_rows.task(row) for row in rows})

    def backfills(self, dag_id: str) -> Sequence[Backfill]:
        params = {"dag_id": dag_id, "order_by": "id"}
        convert = rest_rows.backfill
        return Listing(
            self._api, "backfills", params, "backfills", convert, itemgetter("id")
        ).rows()

    def previous(self, run: Run) -> Outcome | None:
        if (date := run.logical_date) is None:
            return None
        if run.dag_id not in self._catchup:
            self._catchup[run.dag_id] = self._api.get(route("dags", run.dag_id, "details"))[
                "catchup"
            ]
        params = {f"{self._date}_lte": date.isoformat(), "order_by": f"-{self._date}"}
        earlier = self._runs_of(run.dag_id, params)
        for other in earlier:
            # With catch-up, Airflow passes over manual runs.
            counts = other.run_type != "manual" or not self._catchup[run.dag_id]
            if counts and other.logical_date and other.logical_date < date:
                return self._instances.outcome(other)
        if len(earlier) == PAGE:
            raise UnreadableError(f"It is more than {PAGE} runs back.")
        return None

    def run_at(self, dag_id: str, date: datetime) -> Outcome | None:
        params = {f"{self._date}_{end}": date.isoformat() for end in ("gte", "lte")}
        # Airflow 3's filter also matches some runs that have no logical date.
        runs = [run for run in self._runs_of(dag_id, params) if run.logical_date == date]
        return self._instances.outcome(runs[0]) if runs else None

    def log(self, instance: Instance) -> Iterable[Line]:
        path = f"{_route_of(instance)}/logs/{instance.try_number}"
        params = {"map_index": instance.map_index, "full_content": True}
        return rest_rows.log(self._api.get(path, params)["content"])

    def objections(self, instance: Instance) -> Mapping[str, str] | None:
        index = f"/{instance.map_index}" if instance.map_index >= 0 else ""
        # This only adds to what is known, so a refusal leaves no gap.
        with contextlib.suppress(UnreadableError):
            found = self._api.get(f"{_route_of(instance)}{index}/dependencies")["dependencies"]
            return {each["name"]: each["reason"] for each in found}
        return None

    def _dag(self, dag_id: str) -> dict[str, Dag | None]:
        try:
            return {dag_id: rest_rows.dag(self._api.get(route("dags", dag_id)))}
        except NotFoundError:
            return {dag_id: None}
        except ForbiddenError:
            return {}

    def _runs_of(self, dag_id: str, params: Json) -> list[Run]:
        body = self._api.get(route("dags", dag_id, "dagRuns"), {**params, "limit": PAGE})
        return [rest_rows.run(row) for row in body["dag_runs"]]


def _route_of(one: Instance) -> str:
    return route("dags", one.dag_id, "dagRuns", one.run_id, "taskInstances", one.task_id)
