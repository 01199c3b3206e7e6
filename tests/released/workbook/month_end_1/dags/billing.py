"""Fetches the quarter's reports, collects what is due, and writes to the trade customers."""

from datetime import timedelta

from airflow.providers.http.hooks.http import HttpHook
from airflow.providers.http.sensors.http import HttpSensor
from airflow.sdk import dag, task

LETTERS = ["statement", "price_list"]
INVOICES = [{"invoice": f"INV-{n}", "customer": n, "cents": 2500} for n in (1, 2)]
PATIENT = {"retries": 5, "retry_delay": timedelta(seconds=3)}


@dag(
    params={"invoices": INVOICES, "customers": [1, 2, 3, 4, 5]},
    default_args={"pool": "compute_workers_light"},
)
def billing():
    @task(pool="api_billing_shared", **PATIENT)
    def report(month):
        HttpHook("GET", "billing_api").run(f"/reports/{month}")

    @task
    def due(params):
        return params["invoices"]

    @task(pool="api_billing_shared", **PATIENT)
    def charge(invoice):
        key = {"Idempotency-Key": f"charge/{invoice['invoice']}"}
        HttpHook("POST", "billing_api").run("/charges", json=invoice, headers=key)

    @task(pool="api_mail_shared")
    def mail(letter, params):
        users = params["customers"]
        HttpHook("POST", "mail_api").run(f"/campaigns/{letter}", json={"users": users})

    closed = HttpSensor(
        task_id="wait_for_the_close",
        http_conn_id="supplier",
        endpoint="/files/month_closed",
        poke_interval=1,
        timeout=600,
        pool="compute_triggerer_waits",
        deferrable=True,
    )
    report.expand(month=[1, 2, 3])
    charge.expand(invoice=due())
    closed >> mail.expand(letter=LETTERS)


billing()
