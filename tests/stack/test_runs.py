from datetime import timedelta

import httpx
import pytest

import labkit
from support import define, define_lookups, eventually


def test_a_larger_pool_shows_a_higher_peak_and_each_run_keeps_its_own_record(lab):
    define_lookups(lab, 5, 'pool="api", pool_slots=2')
    runs = []
    for slots in (7, 8):
        lab.pools.set("api", slots)
        runs.append(lab.run("lookups"))
    assert [(run.state, run.peak_concurrency, len(run.calls)) for run in runs] == [
        ("success", 3, 5),
        ("success", 4, 5),
    ]


def test_the_peak_includes_a_task_that_is_slow_to_call(lab):
    body = """
        @task
        def look_up(delay):
            import time
            time.sleep(delay)
            call("/stock/a")

        look_up.expand(delay=[0, 3])
    """
    define(lab, "uneven", body)
    assert lab.run("uneven").peak_concurrency == 2


def test_the_log_names_the_task_and_try_of_every_call_even_a_wrong_one(lab):
    body = """
        @task(retries=1, retry_delay=timedelta(0))
        def export(ti):
            call("/exports/" + ("yesterday" if ti.try_number == 1 else "2026-03-01"))

        export()
    """
    define(lab, "retried", body)
    run = lab.run("retried")
    assert run.calls[["dag_id", "task_id", "try_number", "status", "workers"]].values.tolist() == [
        ["retried", "export", 1, 422, 0],
        ["retried", "export", 2, 200, 2],
    ]
    assert list(run.tries.state) == ["failed", "success"]
    assert (run.tries.start < run.calls.start).all()
    assert (run.calls.start <= run.calls.end).all()


def test_a_new_run_stops_the_one_before(lab):
    define_lookups(lab, 2)
    first, second = lab.trigger("lookups"), lab.run("lookups")
    assert (first.state, len(first.calls)) == ("failed", 2)
    assert (second.state, second.peak_concurrency) == ("success", 2)


def test_a_run_that_takes_too_long_is_stopped(lab):
    define(lab, "sleepy", 'task(lambda: __import__("time").sleep(600), task_id="sleep")()')
    with pytest.raises(labkit.LabError, match="not done after 2 s"):
        lab.run("sleepy", timeout=timedelta(seconds=2))
    assert list(lab.sql("SELECT state FROM dag_run").state) == ["failed"]


def test_start_clears_what_an_earlier_lab_left(lab):
    for name in ("odd name/ü?", "..", "."):
        lab.pools.set(name, 3)
    assert lab.rest("POST", "/pools", json={"name": "two\nlines", "slots": 1}).is_success
    lab.pools.set("default_pool", 1, include_deferred=True)
    define_lookups(lab, 2, dag_options='schedule="@daily"')
    lab.trigger("lookups")

    fresh = labkit.start("tour")

    pools = fresh.sql("SELECT pool, slots, include_deferred FROM slot_pool")
    assert pools.values.tolist() == [["default_pool", 128, False]]
    assert fresh.sql("SELECT dag_id FROM dag UNION SELECT dag_id FROM task_instance").empty


def test_resizing_a_pool_keeps_its_other_settings(lab):
    lab.pools.set("api", 4, description="It's 100% ours", include_deferred=True)
    lab.pools.set("api", 2)
    pool = lab.rest("GET", "/pools/api").json()
    assert [pool["slots"], pool["description"], pool["include_deferred"]] == [
        2,
        "It's 100% ours",
        True,
    ]


def test_a_mistake_gets_a_message_that_names_the_fix(lab):
    define_lookups(lab, 1)
    for mistake, message in [
        (lambda: lab.run("lookup"), "Did you mean lookups"),
        (lambda: lab.run(["lookups"]), "Name each DAG by its id"),
        (lambda: lab.run("lookups", conf={"a": {1}}), "JSON"),
        (lambda: lab.why(["lookups"]), "takes a run"),
        (lambda: lab.pools.set("api", "8"), "whole number"),
        (lambda: lab.pools.set("api", -2), "-1 for no limit"),
        (lambda: lab.pools.set("", 1), "1 to 256"),
        (lambda: lab.pools.delete("default_pool"), "Resize it"),
        (lambda: lab.sql("DELETE FROM slot_pool"), "only reads"),
        (lambda: lab.sql("SELECT nonsense FROM dag"), '"nonsense" does not exist'),
        (lambda: lab.sql("SELECT 1", database="order"), "Choose from airflow, orders"),
        (lambda: lab.sql("DELETE FROM orders", database="orders"), "only reads"),
        (lambda: lab.sql("PAUSE", database="pgbouncer"), "refused"),
        (lambda: lab.warehouse.configure(size="huge"), "`size`.*'2XL'"),
        (lambda: lab.warehouse.forecast(queries=501, pools=[1]), "`queries`.*500"),
        (lambda: lab.warehouse.submit("VACUUM"), "`statement`.*MERGE"),
        (lambda: lab.billing.configure(window=0), "`window`"),
        (lambda: lab.supplier.configure(errors={"a": [0]}), "`errors`"),
        (lambda: lab.supplier.configure(errors={"a": range(3)}), "plain numbers"),
        (lambda: lab.run("lookups", timeout="5"), "`timeout` must be a number or a timedelta"),
        (lambda: lab.run("lookups", timeout=timedelta(0)), "`timeout` must be more than 0"),
        (lambda: lab.sql("copy dag to stdout"), "cannot run COPY"),
        (lambda: lab.rest("FETCH", "/pools"), "`method`"),
        (lambda: lab.dag("d", "", using={"N": object()}), "plain number"),
        (lambda: lab.dag("d", "", using={"N = 1; M": 2}), "plain number"),
        (lambda: lab.measure_expansion("lookups", canary="bird"), "no DAG called bird"),
        (lambda: lab.check("protect_the_api", answer={}), "takes no `answer`"),
        (lambda: lab.plot([1, 2], title=""), "takes a DataFrame"),
        (lambda: lab.rest("GET", "/api/v2/pools"), "after /api/v2"),
        (lambda: lab.cli("pools list"), "airflow pools list"),
        (lambda: lab.cli("airflow pools import x", files={"../x": ""}), "plain file name"),
        (lambda: lab.logs("webserver"), "api-server"),
        (lambda: lab.check("protect"), "protect_the_api"),
    ]:
        with pytest.raises(labkit.LabError, match=message):
            mistake()
    assert len(lab.sql("SELECT * FROM dag WHERE dag_id LIKE 'look%'")) == 1


def test_a_prediction_of_the_wrong_form_is_told_the_form(stack):
    lab = labkit.start("timeouts")
    for answer in [None, 130, {"minute": 130}, {"minutes": "130"}]:
        with pytest.raises(labkit.LabError, match="a number for each of 'minutes'"):
            lab.check("longest_wait", answer=answer)


def test_a_constant_reaches_the_dag_as_the_text_that_it_is(lab):
    text = "it's\n\"; raise SystemExit # é"
    source = "from airflow.sdk import DAG\ndag = DAG('d', description=TEXT)"
    lab.dag("d", source, using={"TEXT": text})
    assert lab.rest("GET", "/dags/d").json()["description"] == text


def test_a_deferred_task_holds_no_slot_seconds(lab):
    body = """
        from airflow.providers.http.sensors.http import HttpSensor
        HttpSensor(task_id="t", http_conn_id="supplier", endpoint="/files/a", poke_interval=0.5,
                   deferrable=True)
    """
    define(lab, "deferring", body)
    lab.supplier.configure(arrivals={"a": 2})
    run = lab.run("deferring")
    stints = run.stints
    assert stints.state.tolist() == ["running", "deferred", "running"]
    assert run.slot_seconds == pytest.approx((stints.end - stints.start)[[0, 2]].sum(), abs=0.06)
    assert run.pokes.by.unique().tolist() == ["worker", "triggerer"]
    assert set(run.pokes.task_id) == {"t"}
    with pytest.raises(labkit.LabError, match="this run's tasks: t"):
        run.timeline(tasks=["u"])


def test_cli_arguments_never_meet_a_shell_and_set_resets_include_deferred(lab):
    lab.pools.set("api", 3, include_deferred=True)
    lab.cli("airflow pools set api 3 '$(echo no); `echo no`'")
    pool = lab.rest("GET", "/pools/api").json()
    assert (pool["description"], pool["include_deferred"]) == ("$(echo no); `echo no`", False)


def test_the_services_want_their_passwords(stack):
    def status(service, path, **headers):
        url = f"http://127.0.0.1:{stack.runtime.port(service)}{path}"
        return httpx.get(url, headers=headers, trust_env=False).status_code

    assert status("api-server", "/api/v2/pools") == 401
    assert status("mock-api", "/control/record") == 401
    assert status("mock-api", "/stock/kettle") == 200
    assert status("mock-api", "/stock/kettle", **{"X-Airflow-Task": "nonsense"}) == 400


def test_airflow_reaches_postgres_through_pgbouncer_in_transaction_mode(stack):
    show = """PGPASSWORD=$(cat secrets/database) psql -XAt \
        "postgresql://postgres@$STACK_PGBOUNCER/pgbouncer" -c 'SHOW POOLS' """
    rows = stack.runtime.execute("pgbouncer", ["sh", "-c", show]).output.splitlines()
    [pool] = [row.split("|") for row in rows if row.startswith("airflow|")]
    assert int(pool[2]) >= 3
    assert pool[-1] == "transaction"


@pytest.mark.slow(seconds=40)
def test_the_api_server_answers_while_it_handles_a_heartbeat_from_every_worker_process(lab):
    """With too few database connections it stops for 30 s: see docker/airflow.cfg."""
    define_lookups(lab, 32, dag_options="max_active_tasks=32")
    run = lab.trigger("lookups")
    waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted AND locktype = 'relation'"
    # A busy machine makes the heartbeats overlap by chance. The lock makes it certain.
    with lab.hold_lock("LOCK TABLE task_instance IN EXCLUSIVE MODE"):
        eventually(lambda: lab.sql(waiting).iloc[0, 0] >= 32, seconds=15)
        assert lab.rest("GET", "/pools").status_code == 200
    run.stop()
