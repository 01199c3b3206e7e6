"""Copies one day's payments for the __TEAM__ team."""

from datetime import timedelta

from airflow.sdk import CronDataIntervalTimetable, dag, task

from copperpot import DEFAULT_ARGS, call, replace_payments
from drill_clock import NIGHTS

PRODUCTS = list(range(1, __PRODUCTS__ + 1))


@dag(
    schedule=CronDataIntervalTimetable("0 0 * * *", timezone="UTC"),
    dagrun_timeout=timedelta(hours=__HOURS__),
    default_args={**DEFAULT_ARGS, "owner": "__TEAM__"},
    **NIGHTS,
)
def __FEED__():
    @task(pool="billing_api", execution_timeout=timedelta(minutes=__MINUTES__))
    def look_up(product):
        call("billing_api", f"/reports/{product}")

    @task
    def load(data_interval_start=None, data_interval_end=None):
        replace_payments("__FEED__", data_interval_start, data_interval_end)

    look_up.expand(product=PRODUCTS) >> load()


__FEED__()
