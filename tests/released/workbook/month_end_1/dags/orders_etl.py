"""Moves the last days' orders to the warehouse, and tells the supplier that the month is closed."""

from airflow.providers.http.hooks.http import HttpHook
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import dag, task

TOTAL = "SELECT sum(total) FROM orders WHERE day = %s"


def warehouse(statement):
    HttpHook("POST", "warehouse").run("/statements", json={"statement": statement})


@dag(params={"days": ["2026-03-27", "2026-03-28", "2026-03-29", "2026-03-30"]})
def orders_etl():
    @task(pool="compute_workers_light")
    def open_days(params):
        return params["days"]

    @task
    def extract(day):
        [total] = PostgresHook("orders").get_first(TOTAL, parameters=[day])
        return {"day": day, "total": str(total)}

    @task(pool="warehouse_shop_etl")
    def transform(day, total):
        warehouse(f"MERGE INTO orders VALUES ('{day}', {total})")

    @task(pool="warehouse_shop_ddl")
    def update_partitions():
        warehouse("ALTER TABLE orders REFRESH")

    @task(pool="api_supplier_shared")
    def notify():
        HttpHook("PUT", "supplier").run("/files/month_closed")

    transform.expand_kwargs(extract.expand(day=open_days())) >> update_partitions() >> notify()


orders_etl()
