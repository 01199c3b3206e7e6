"""Finance's DAG: books each day's number of orders in the warehouse's ledger."""

from airflow.providers.http.hooks.http import HttpHook
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import dag, task

COUNT = "SELECT count(*) FROM orders WHERE day = %s"


@dag(
    params={"days": ["2026-03-27", "2026-03-28", "2026-03-29", "2026-03-30"]},
    default_args={"pool": "compute_workers_light"},
)
def ledgers():
    @task
    def open_days(params):
        return params["days"]

    @task(pool="postgres_orders_read")
    def count(day):
        [orders] = PostgresHook("orders").get_first(COUNT, parameters=[day])
        return {"day": day, "orders": orders}

    @task(pool="warehouse_shop_etl")
    def book(day, orders):
        statement = f"MERGE INTO ledger VALUES ('{day}', {orders})"
        HttpHook("POST", "warehouse").run("/statements", json={"statement": statement})

    book.expand_kwargs(count.expand(day=open_days())) >> EmptyOperator(task_id="booked")


ledgers()
