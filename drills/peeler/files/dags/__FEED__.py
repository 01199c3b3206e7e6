"""Copies one day's payments for the __TEAM__ team."""

from datetime import timedelta
from itertools import pairwise

from airflow.sdk import CronDataIntervalTimetable, dag, task

from copperpot import DEFAULT_ARGS, call, delete_payments, insert_payments
from drill_clock import NIGHTS

PRODUCTS = list(range(1, __PRODUCTS__ + 1))
# The day is loaded in parts, which lie between these hours.
HOURS = [__CUTS__]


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
    def empty_day(data_interval_start=None, data_interval_end=None):
        delete_payments("__FEED__", data_interval_start, data_interval_end)

    @task
    def load(first, last, data_interval_start=None):
        start, end = (data_interval_start + timedelta(hours=n) for n in (first, last))
        insert_payments("__FEED__", start, end)

    parts = [{"first": first, "last": last} for first, last in pairwise(HOURS)]
    look_up.expand(product=PRODUCTS) >> empty_day() >> load.expand_kwargs(parts)


__FEED__()
