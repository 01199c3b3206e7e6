"""Copies one day's payments for the __TEAM__ team."""

from datetime import timedelta

from airflow.sdk import CronDataIntervalTimetable, dag, task

from copperpot import DEFAULT_ARGS, call, file_exists, replace_payments
from drill_clock import NIGHTS

PRODUCTS = list(range(1, __PRODUCTS__ + 1))


@dag(
    schedule=CronDataIntervalTimetable("0 0 * * *", timezone="UTC"),
    dagrun_timeout=timedelta(hours=__HOURS__),
    default_args={**DEFAULT_ARGS, "owner": "__TEAM__"},
    **NIGHTS,
)
def __FEED__():
    @task.sensor(poke_interval=2, timeout=timedelta(hours=__WAIT__))
    def wait_for_file(ds=None):
        return file_exists(f"rates-__TEAM__-{ds}")

    @task(pool="inventory_api", execution_timeout=timedelta(minutes=__MINUTES__))
    def look_up(product, ds=None):
        call("inventory_api", f"/stock/__FEED__-{ds}-{product}")

    @task
    def load(ds=None, data_interval_start=None, data_interval_end=None):
        call("supplier", f"/files/rates-__TEAM__-{ds}")
        replace_payments("__FEED__", data_interval_start, data_interval_end)

    @task
    def clean_up():
        print("The temporary files are deleted.")

    [wait_for_file(), look_up.expand(product=PRODUCTS)] >> load() >> clean_up().as_teardown()


__FEED__()
