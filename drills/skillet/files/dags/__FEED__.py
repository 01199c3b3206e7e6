"""Copies one day's payments for the __TEAM__ team."""

from datetime import timedelta

from airflow.sdk import CronDataIntervalTimetable, dag, task

from copperpot import DEFAULT_ARGS, call, file_exists, replace_payments
from drill_clock import NIGHTS

PRODUCTS = list(range(1, __PRODUCTS__ + 1))
PARTS = list(range(__LIMIT__))


@dag(
    schedule=CronDataIntervalTimetable("0 0 * * *", timezone="UTC"),
    dagrun_timeout=timedelta(hours=__HOURS__),
    default_args={**DEFAULT_ARGS, "owner": "__TEAM__"},
    **NIGHTS,
)
def __FEED__():
    @task(pool="inventory_api", execution_timeout=timedelta(minutes=__MINUTES__))
    def look_up(product, ds=None):
        call("inventory_api", f"/stock/__FEED__-{ds}-{product}")

    @task
    def order_export(ds=None):
        for part in PARTS:
            call("supplier", f"/files/export-__TEAM__-{ds}-{part}", "PUT")

    @task.sensor(poke_interval=2, timeout=timedelta(hours=6), priority_weight=10)
    def wait_for_export(part, ds=None):
        return file_exists(f"export-__TEAM__-{ds}-{part}")

    @task
    def load(ds=None, data_interval_start=None, data_interval_end=None):
        for part in PARTS:
            call("supplier", f"/files/export-__TEAM__-{ds}-{part}")
        replace_payments("__FEED__", data_interval_start, data_interval_end)

    look_up.expand(product=PRODUCTS) >> order_export()
    wait_for_export.expand(part=PARTS) >> load()


__FEED__()
