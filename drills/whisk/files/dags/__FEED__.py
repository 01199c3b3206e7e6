"""Copies one day's payments for the __TEAM__ team."""

from datetime import timedelta

from airflow.sdk import CronDataIntervalTimetable, dag, task

from copperpot import DEFAULT_ARGS, call, replace_payments
from drill_clock import NIGHTS


def products_on(day):
    """The supplier makes a day's list when we order it."""
    call("supplier", f"/files/products-__TEAM__-{day}")
    return list(range(1, __PRODUCTS__ + 1))


@dag(
    schedule=CronDataIntervalTimetable("0 0 * * *", timezone="UTC"),
    dagrun_timeout=timedelta(hours=__HOURS__),
    default_args={**DEFAULT_ARGS, "owner": "__TEAM__"},
    **NIGHTS,
)
def __FEED__():
    @task
    def order_list(ds=None):
        call("supplier", f"/files/products-__TEAM__-{ds}", "PUT")

    @task
    def read_list(ds=None):
        return products_on(ds)

    @task(pool="inventory_api", execution_timeout=timedelta(minutes=__MINUTES__))
    def look_up(product, ds=None):
        call("inventory_api", f"/stock/__FEED__-{ds}-{product}")

    @task
    def load(data_interval_start=None, data_interval_end=None):
        replace_payments("__FEED__", data_interval_start, data_interval_end)

    products = read_list()
    order_list() >> products
    look_up.expand(product=products) >> load()


__FEED__()
