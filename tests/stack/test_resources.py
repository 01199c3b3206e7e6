"""The mocks as their clients see them, and the advice that lab 04 gives without a run."""

import time
from email.utils import parsedate_to_datetime

import httpx
import pytest

from support import define, eventually

CHARGE = {"invoice": "INV-1", "customer": 7, "cents": 2500}


@pytest.fixture(scope="module")
def client(stack):
    url = f"http://127.0.0.1:{stack.runtime.port('mock-api')}"
    with httpx.Client(base_url=url, headers={"X-Api-Key": "airflow"}, trust_env=False) as client:
        yield client


@pytest.fixture
def billing(lab, client, stack):
    """Applies settings, as the start of a run does."""

    def configure(**settings):
        lab.billing.configure(**settings)
        token = {"Authorization": f"Bearer {stack.secret('control')}"}
        client.post("/control/begin", headers=token).raise_for_status()

    return configure


@pytest.mark.parametrize(
    ("method", "path", "options", "field"),
    [
        ("GET", "/billing/customers/abc", {}, "customer_id"),
        ("GET", "/billing/customers/0", {}, "customer_id"),
        ("GET", "/billing/customers", {}, "id"),
        ("GET", "/billing/customers", {"params": {"id": "1,2"}}, "id"),
        ("GET", "/billing/customers", {"params": {"id": [1, 2, 3, 4, 5, 6]}}, "id"),
        ("GET", "/billing/reports/13", {}, "month"),
        ("POST", "/billing/charges", {"json": CHARGE | {"cents": 24.99}}, "cents"),
        ("POST", "/billing/charges", {"json": CHARGE | {"amount": 1}}, "amount"),
        ("POST", "/billing/charges", {"json": {"customer": 7, "cents": 1}}, "invoice"),
        ("POST", "/billing/charges", {"data": CHARGE}, "body"),
        ("POST", "/billing/charges", {"content": b"\xff\xfe{"}, "body"),
        (
            "POST",
            "/billing/charges",
            {
                "content": '{"invoice": "a", "customer": 1, "cents": NaN}',
                "headers": {"Content-Type": "application/json"},
            },
            "cents",
        ),
        (
            "POST",
            "/billing/charges",
            {"json": CHARGE, "headers": {"Idempotency-Key": "k" * 256}},
            "idempotency-key",
        ),
        ("GET", "/supplier/files/two words", {}, "name"),
        ("POST", "/mail/campaigns/pans", {"json": {"users": 7}}, "users"),
        ("POST", "/mail/campaigns/pans", {"json": {"users": [1] * 1001}}, "users"),
        ("POST", "/warehouse/statements", {"json": {"sql": "SELECT 1"}}, "statement"),
        ("POST", "/warehouse/statements", {"json": {"statement": 1}}, "statement"),
        ("POST", "/warehouse/statements", {"json": {"statement": " "}}, "statement"),
        ("POST", "/warehouse/statements", {"json": {"statement": "SELECT " * 2000}}, "statement"),
    ],
)
def test_a_malformed_request_is_refused_with_the_field(client, method, path, options, field):
    response = client.request(method, path, **options)
    assert response.status_code == 422
    assert field in response.json()["detail"][0]["loc"]


def test_the_supplier_follows_its_plan_and_starts_each_run_empty(lab, client, billing):
    def statuses(name, count):
        return [client.get(f"/supplier/files/{name}").status_code for _ in range(count)]

    lab.supplier.configure(arrivals={"here": 0, "late": 3600}, errors={"here": [2], "late": [1]})
    billing()
    assert statuses("here", 3) == [200, 503, 200]
    assert statuses("late", 2) == [503, 404]
    client.put("/supplier/files/late").raise_for_status()
    assert statuses("late", 1) == [200]
    billing()
    assert statuses("late", 2) == [503, 404]


def test_each_key_has_its_own_allowance_and_an_unknown_one_has_none(client, billing):
    billing(requests=1, window=600)
    answers = [
        client.get("/billing/customers/1", headers={"X-Api-Key": key})
        for key in ("airflow", "airflow", "checkout", "stranger")
    ]
    assert [answer.status_code for answer in answers] == [200, 429, 200, 401]
    assert "X-Api-Key" in answers[-1].text


def test_retry_after_is_seconds_a_date_or_absent(client, billing):
    billing(requests=1, window=600, retry_after="mixed")
    began = time.time()
    _, seconds, date, absent = (
        client.get("/billing/customers/1").headers.get("Retry-After") for _ in range(4)
    )
    elapsed = time.time() - began
    assert 600 - elapsed <= int(seconds) <= 600
    assert 600 <= parsedate_to_datetime(date).timestamp() - began <= 601 + elapsed
    assert absent is None


def test_a_key_repeats_its_receipt_and_refuses_another_charge(client, billing):
    billing(error_every=1)

    def send(charge, **headers):
        response = client.post("/billing/charges", json=charge, headers=headers)
        return response.json().get("receipt", response.status_code)

    key = {"Idempotency-Key": "one"}
    assert [send(CHARGE, **key), send(CHARGE, **key), send(CHARGE)] == [502, 1, 2]
    assert send(CHARGE | {"cents": 1}, **key) == 422


def test_the_forecast_is_the_bill_of_a_live_run(lab):
    body = """
        @task(pool="etl")
        def load(n):
            HttpHook("POST", "warehouse").run("/statements", json={"statement": f"MERGE {n}"})

        load.expand(n=list(range(7)))
    """
    define(lab, "loads", body)
    lab.warehouse.configure(size="S", max_clusters=2, concurrency_level=3)
    curve = lab.warehouse.forecast(queries=7, pools=[4, 7])
    assert curve.cost.is_unique
    for slots in curve.index:
        lab.pools.set("etl", slots)
        assert lab.run("loads").bill.to_dict() == curve.loc[slots].to_dict()


def test_a_connection_that_never_prepares_can_share_pgbouncer(lab):
    body = """
        @task
        def repeat():
            from airflow.providers.postgres.hooks.postgres import PostgresHook
            from airflow.sdk import BaseHook

            settings = BaseHook.get_connection("orders")
            settings.extra = '{"prepare_threshold": null}'
            with PostgresHook(connection=settings).get_conn() as connection:
                for number in range(10):
                    connection.execute("SELECT %s", [number])

        repeat() >> repeat()
    """
    define(lab, "unprepared", body)
    run = lab.run("unprepared")
    assert (run.state, list(run.errors.error)) == ("success", [])


def test_the_server_can_notice_that_a_task_has_timed_out(lab):
    body = """
        @task(execution_timeout=timedelta(seconds=2))
        def slow():
            from airflow.providers.postgres.hooks.postgres import PostgresHook

            check = "SET LOCAL client_connection_check_interval = '100ms'"
            PostgresHook("orders").run([check, "SELECT pg_sleep(600)"])

        slow()
    """
    define(lab, "watched", body)
    assert "AirflowTaskTimeout" in lab.run("watched").errors.error.item()
    active = "SELECT pid FROM pg_stat_activity WHERE usename = 'orders_etl' AND state = 'active'"
    eventually(lambda: lab.sql(active, database="orders").empty, 20)
