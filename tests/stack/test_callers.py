"""A resource knows which task is calling, whatever the client. Where it cannot, it says so."""

import threading

import httpx
import pytest

import labkit
from answers import attempt
from support import define, eventually


def test_each_client_is_traced_to_its_task(lab):
    body = """
        from airflow.sdk import BaseHook

        def host():
            return BaseHook.get_connection("inventory_api").host

        @task
        def with_requests():
            __import__("requests").get(f"{host()}/stock/a").raise_for_status()

        @task
        def with_httpx():
            client = __import__("httpx").Client(base_url=host(), follow_redirects=True)
            client.get("/stock/b/").raise_for_status()

        @task
        def with_a_template(address):
            __import__("urllib.request").request.urlopen(address + "/stock/c")

        @task
        def with_a_driver(name):
            c = BaseHook.get_connection("orders")
            login = dict(host=c.host, port=c.port, user=c.login, password=c.password)
            connection = __import__(name).connect(dbname=c.schema, **login)
            connection.cursor().execute("SELECT count(*) FROM orders")
            connection.close()

        with_requests(), with_httpx(), with_a_template("{{ conn.inventory_api.host }}")
        with_a_driver.expand(name=["psycopg", "psycopg2"])
    """
    define(lab, "clients", body)
    run = lab.run("clients")
    assert run.state == "success", run.errors.error.tolist()
    served = run.calls.query("status == 200")
    assert dict(zip(served.task_id, served.path, strict=True)) == {
        "with_requests": "/stock/a",
        "with_httpx": "/stock/b",
        "with_a_template": "/stock/c",
    }
    assert run.peak_load == 3
    assert sorted(set(run.connections.map_index)) == [0, 1]


def test_a_database_client_with_a_name_of_its_own_is_reported_and_not_waited_for(lab):
    body = """
        @task
        def count():
            from airflow.providers.postgres.hooks.postgres import PostgresHook

            uri = PostgresHook("orders").get_uri().replace("+psycopg", "")
            connection = __import__("psycopg").connect(uri, application_name="nightly")
            connection.execute("SELECT count(*) FROM orders")

        count()
    """
    define(lab, "named", body)
    with pytest.raises(labkit.LabError, match="its own `application_name`, 'nightly'"):
        lab.run("named")


def test_requests_from_outside_do_not_spoil_a_right_answer(stack):
    address, done, sent = (
        f"http://127.0.0.1:{stack.runtime.port('mock-api')}",
        threading.Event(),
        [],
    )

    def browse():
        with httpx.Client(base_url=address, trust_env=False) as client:
            while not done.wait(0.2):
                sent.extend(client.get(path).status_code for path in ("/favicon.ico", "/stock/a"))

    browser = threading.Thread(target=browse)
    browser.start()
    try:
        eventually(lambda: sent)
        verdict = attempt("tour", "all_at_once")
    finally:
        done.set()
        browser.join()
    assert verdict.status == "passed", verdict
    assert set(verdict.run.calls.query("task_id.isna()").path) == {"/stock/a"}
