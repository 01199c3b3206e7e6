"""Copies one day's payments for the __TEAM__ team.

Rule: the team keeps a running balance, so a day is loaded only after the day before it.
"""

from datetime import timedelta

from airflow.sdk import CronDataIntervalTimetable, dag, task

from copperpot import DEFAULT_ARGS, call, replace_payments
from drill_clock import NIGHTS

PRODUCTS = list(range(1, __PRODUCTS__ + 1))


@dag(
    schedule=CronDataIntervalTimetable("0 0 * * *", timezone="UTC"),
    dagrun_timeout=timedelta(hours=__HOURS__),
    default_args={**DEFAULT_ARGS, "owner": "__TEAM__"},
    max_active_runs=1,
    **NIGHTS,
)
def __FEED__():
    @task(pool="inventory_api", execution_timeout=timedelta(minutes=__MINUTES__))
    def look_up(product, ds=None):
        call("inventory_api", f"/stock/__FEED__-{ds}-{product}")

    @task(depends_on_past=True, retries=__RETRIES__)
    def load(ds=None, data_interval_start=None, data_interval_end=None):
        call("supplier", f"/files/rates-__TEAM__-{ds}")
        replace_payments("__FEED__", data_interval_start, data_interval_end)

    look_up.expand(product=PRODUCTS) >> load()


__FEED__()
