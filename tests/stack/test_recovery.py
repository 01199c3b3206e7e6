"""No failed or interrupted call may break the next one."""

import contextlib
import signal
from random import Random

import pytest

import labkit
from support import define, define_lookups


@contextlib.contextmanager
def ctrl_c_after(seconds):
    earlier = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with contextlib.suppress(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, seconds)
            yield
            signal.setitimer(signal.ITIMER_REAL, 0)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)


def bad_calls(lab, random):
    def refused(call, words):
        def make():
            with pytest.raises(labkit.LabError, match=words):
                call()

        return make

    def interrupted(call):
        def make():
            with ctrl_c_after(random.uniform(0.005, 0.3)):
                call()

        return make

    def odd_pool():
        lab.pools.set("..", 1)
        lab.pools.delete("..")
        assert ".." not in lab.pools.table().index

    return [
        refused(lambda: lab.run("typed", conf={"n": "many"}), "refused to start a run of typed"),
        refused(lambda: lab.trigger("lookups", "typed", conf={"n": "many"}), "refused to start"),
        refused(lambda: lab.run("lookups", timeout=0.01), "not done after"),
        refused(lambda: lab.sql("copy dag to stdout"), "cannot run COPY"),
        refused(lambda: lab.sql("/* all */ copy dag to stdout"), "COPY"),
        refused(lambda: lab.sql("SELECT %s", [object()]), "cannot adapt"),
        lambda: lab.sql("COMMIT; SET search_path = nowhere"),
        # The scheduler needs this lock, so no task would start if the session kept it.
        lambda: lab.sql("SELECT pg_advisory_lock(2)"),
        odd_pool,
        *[interrupted(lambda: lab.run("lookups"))] * 3,
        interrupted(lambda: lab.sql("SELECT pg_sleep(1)")),
        interrupted(lambda: lab.pools.set("api", 2)),
    ]


@pytest.mark.parametrize("seed", [1, *(pytest.param(n, marks=pytest.mark.slow) for n in (2, 3, 4))])
def test_a_good_call_works_after_any_bad_one(lab, seed):
    define_lookups(lab, 1)
    typed = 'params={"n": __import__("airflow.sdk").sdk.Param(1, type="integer")}'
    define(lab, "typed", 'task(lambda: 1, task_id="one")()', typed)
    random = Random(seed)
    calls = bad_calls(lab, random)
    for call in random.sample(calls, len(calls)):
        call()
        assert set(lab.sql("SELECT dag_id FROM dag").dag_id) == {"lookups", "typed"}
        run = lab.run("lookups", timeout=60)
        assert (run.state, len(run.calls)) == ("success", 1)


@pytest.mark.slow
def test_one_timeout_covers_all_the_dags_of_a_call(lab):
    define(lab, "nap", 'task(lambda: __import__("time").sleep(3), task_id="nap")()')
    with pytest.raises(labkit.LabError, match="not done after 7 s"):
        lab.run("nap", "nap", "nap", timeout=7)


@pytest.mark.slow(seconds=90)
def test_why_and_a_logical_date_on_airflow_2(lab):
    lab.services.configure({"airflow2-scheduler": {}})
    source = """
from airflow import DAG
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.http.operators.http import HttpOperator

with DAG("both", schedule=None):
    HttpOperator(
        task_id="t", http_conn_id="inventory_api", method="GET", endpoint="/exports/{{ ds }}"
    ) >> SQLExecuteQueryOperator(task_id="after", conn_id="warehouse_sql", sql="SELECT 1")
"""
    lab.dag("both", source)
    lab.airflow2.trigger("both", logical_date="2026-03-01")
    run = lab.airflow2.trigger("both", logical_date="2026-03-01")
    assert list(run.calls.path) == ["/exports/2026-03-01"]
    assert list(lab.why(run).limit) == ["upstream"]
    run.wait()
    assert (run.state, list(run.queries.statement)) == ("success", ["SELECT 1"])
