"""Copies one day's payments for the __TEAM__ team.

Rule: a day is loaded here only after __FIRST__ has loaded it.
"""

from datetime import date, timedelta

from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import CronDataIntervalTimetable, dag, task

from copperpot import DEFAULT_ARGS, call, replace_payments
from drill_clock import NIGHTS

PRODUCTS = list(range(1, __PRODUCTS__ + 1))


@dag(
    schedule=CronDataIntervalTimetable("0 __HOUR__ * * *", timezone="UTC"),
    dagrun_timeout=timedelta(hours=__HOURS__),
    default_args={**DEFAULT_ARGS, "owner": "__TEAM__"},
    **NIGHTS,
)
def __FEED__():
    wait = ExternalTaskSensor(
        task_id="wait_for_first_feed",
        external_dag_id="__FIRST__",
        external_task_id="load",
        execution_delta=timedelta(hours=__HOUR__),
        failed_states=["failed", "upstream_failed"],
        poke_interval=2,
        timeout=timedelta(hours=6),
    )

    @task(pool="inventory_api", execution_timeout=timedelta(minutes=__MINUTES__))
    def look_up(product, ds=None):
        call("inventory_api", f"/stock/__FEED__-{ds}-{product}")

    @task
    def load(ds=None):
        day = date.fromisoformat(ds)
        replace_payments("__FEED__", day, day + timedelta(days=1))

    look_up.expand(product=PRODUCTS)
    wait >> load()


__FEED__()
