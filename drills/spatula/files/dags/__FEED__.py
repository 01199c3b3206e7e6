"""Copies one day's payments for the __TEAM__ team.

It then publishes a file for each of the other feeds.
"""

from datetime import timedelta

from airflow.sdk import CronDataIntervalTimetable, dag, task

from copperpot import DEFAULT_ARGS, call, replace_payments
from drill_clock import NIGHTS
from file_waits import WaitForFile

PRODUCTS = list(range(1, __PRODUCTS__ + 1))
FOLLOWERS = __FOLLOWERS__


@dag(
    schedule=CronDataIntervalTimetable("0 0 * * *", timezone="UTC"),
    dagrun_timeout=timedelta(hours=__HOURS__),
    default_args={**DEFAULT_ARGS, "owner": "__TEAM__"},
    **NIGHTS,
)
def __FEED__():
    wait = WaitForFile(task_id="wait_for_file", file="rates-{{ ds }}")

    @task(pool="inventory_api", execution_timeout=timedelta(minutes=__MINUTES__))
    def look_up(product, ds=None):
        call("inventory_api", f"/stock/__FEED__-{ds}-{product}")

    @task
    def load(ds=None, data_interval_start=None, data_interval_end=None):
        call("supplier", f"/files/rates-{ds}")
        replace_payments("__FEED__", data_interval_start, data_interval_end)

    @task
    def publish(ds=None):
        for feed in FOLLOWERS:
            call("supplier", f"/files/{feed}-{ds}", "PUT")

    wait >> look_up.expand(product=PRODUCTS) >> load() >> publish()


__FEED__()
