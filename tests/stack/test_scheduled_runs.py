"""The kit's instruments, on runs that a schedule, a backfill, the UI or a clear started."""

from datetime import UTC, date, datetime, timedelta

import matplotlib.pyplot as plt
import pytest

import labkit
from support import define, define_lookups, eventually

SQL = """
    from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
    SQLExecuteQueryOperator(task_id="merge", conn_id="warehouse_sql", sql="MERGE -- {{ ds }}")
"""


def daily(days, options=""):
    start = datetime.now(UTC).date() - timedelta(days=days - 1)
    return f"schedule='@daily', start_date=__import__('pendulum').parse('{start}'), {options}"


def from_the_ui(lab, dag_id):
    lab.rest("POST", f"/dags/{dag_id}/dagRuns", json={"logical_date": None}).raise_for_status()


def test_why_and_attach_stop_nothing(lab, stack):
    define_lookups(lab, 2, 'pool="absent"', dag_id="stuck")
    from_the_ui(lab, "stuck")
    run, guest = lab.attach("stuck"), labkit.connect()
    run.wait()
    for table in (lab.why(), lab.why("stuck"), guest.why()):
        assert table[["limit", "waiting", "stuck"]].values.tolist() == [["missing pool", 2, True]]
    assert list(lab.why(run).limit) == ["missing pool"]
    assert lab.triage("dag-triage why stuck").returncode == 1
    with pytest.raises(labkit.LabError, match="Did you mean stuck"):
        lab.why("stuk")
    with pytest.raises(labkit.LabError, match="have not been stopped"):
        run.wait(timeout=0.5)

    def interrupted():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        lab.watch(interrupted)
    assert (run.state, guest.attach("stuck").state) == ("running", "running")
    guest.pools.set("absent", 1)
    run.wait()
    assert (run.state, run.peak_concurrency, len(run.calls)) == ("success", 1, 2)


def test_a_backfill_passes_the_gate_at_once_and_its_waits_are_counted(lab, capsys):
    define(lab, "reload", SQL, daily(30, "end_date=__import__('pendulum').now().subtract(days=5)"))
    lab.warehouse.configure(size="L")
    first = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(20)
    days = {"from_date": first.isoformat(), "to_date": (first + timedelta(2)).isoformat()}
    backfill = {"dag_id": "reload", "max_active_runs": 1, **days}
    lab.pools.set("default_pool", 0)
    lab.rest("POST", "/backfills", json=backfill).raise_for_status()
    run = lab.attach("reload")
    run.settle(timeout=28)
    lab.pools.set("default_pool", 8)
    run.settle(timeout=28)
    viewers = lab.triage("dag-triage why reload")
    assert viewers.returncode == 0 and "backfill: 2 runs" in viewers.stdout
    run.wait(timeout=28)
    assert (run.state, run.peak_tasks, capsys.readouterr().err) == ("success", 1, "")
    assert list(run.queries.in_airflow) == [0, 10, 20]
    assert run.bill.peak_hourly_cost == 24


def test_an_external_task_sensor_does_not_hold_up_the_gate(lab, capsys):
    sensor = """
        from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
        ExternalTaskSensor(task_id="wait", external_dag_id="lookups", poke_interval=1)
    """
    define(lab, "report", sensor)
    define_lookups(lab, 1)
    run = lab.run("report", "lookups", logical_date="2026-03-01", timeout=28)
    assert (run.state, run.peak_tasks, capsys.readouterr().err) == ("success", 2, "")


@pytest.mark.slow(seconds=40)
def test_a_run_beside_a_catch_up_shows_only_its_own_work(lab, monkeypatch):
    define_lookups(lab, 1, dag_id="single")
    define_lookups(lab, 4, dag_options=daily(6, "catchup=True, max_active_runs=1"), dag_id="old")
    run = lab.run("single")
    assert (run.peak_concurrency, run.peak_tasks, len(run.calls)) == (1, 1, 1)
    catch_up = lab.attach("old")
    catch_up.wait()
    # Starting the other run stopped the one that was under way, and not the rest.
    states = lab.sql("SELECT state FROM dag_run WHERE dag_id = 'old'").state
    assert len(states) == 6 and (states == "success").sum() >= 5
    assert catch_up.peak_concurrency == 4

    keys = []
    monkeypatch.setattr(
        plt, "show", lambda: keys.append(plt.gcf().axes[0].get_legend().get_texts())
    )
    run.pool_timeline()
    assert {"old.look_up", "single.look_up"} <= {each.get_text() for each in keys[0]}


def test_a_logical_date_can_be_used_again_and_a_clear_opens_the_run_again(lab):
    body = """
        @task
        def export(ds=None, ti=None):
            call(f"/exports/{ds}")
            assert ti.try_number > 1

        export()
    """
    define(lab, "dated", body)
    earlier = lab.run("dated", logical_date=date(2026, 3, 1))
    run = lab.run("dated", logical_date="2026-03-01T01:00+01:00")
    assert (run.state, list(run.calls.path)) == ("failed", ["/exports/2026-03-01"])
    lab.rest("POST", f"/dags/dated/dagRuns/{run.tries.run_id[0]}/clear", json={"dry_run": False})
    assert run.state in ("queued", "running")
    run.wait()
    assert (run.state, list(run.tries.state)) == ("success", ["failed", "success"])
    assert (earlier.state, len(earlier.calls)) == ("failed", 1)
    with pytest.raises(labkit.LabError, match="must be like"):
        lab.run("dated", logical_date="1 March")


def test_files_go_into_a_sub_folder_that_is_already_there(lab):
    source = "from airflow.sdk import DAG\ndag = DAG('{}')"
    for name in ("first", "second"):
        lab.dag_folder.write({f"team/daily/{name}.py": source.format(name)})
    eventually(lambda: len(lab.sql("SELECT dag_id FROM dag WHERE NOT is_stale")) == 2)
    lab.dag_folder.remove("team/daily/first.py")
    eventually(lambda: list(lab.sql("SELECT dag_id FROM dag WHERE is_stale").dag_id) == ["first"])
    with pytest.raises(labkit.LabError, match="not a plain file name"):
        lab.dag_folder.write({"team/../../x.py": ""})


def test_in_the_sandbox_work_takes_real_time_and_other_runs_go_on(stack):
    lab = labkit.start()
    every_resource = """
        from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
        SQLExecuteQueryOperator(task_id="model", conn_id="warehouse_sql", sql="ALTER TABLE t")
        slow = "SELECT pg_sleep(1), count(*) FROM orders"
        SQLExecuteQueryOperator(task_id="real", conn_id="orders", sql=slow)
        SQLExecuteQueryOperator(task_id="refused", conn_id="warehouse_sql", sql="VACUUM")
    """
    define(lab, "resources", every_resource)
    define(lab, "sleeper", "task(task_id='t')(lambda: __import__('time').sleep(600))()")
    define_lookups(lab, 4)
    sleeper = lab.trigger("sleeper")
    run = lab.run("resources")
    assert run.errors.error.str.contains("must begin with one of").tolist() == [True]
    assert (list(run.queries.running), set(run.connections.task_id)) == ([1], {"real"})

    lab.inventory.configure(workers=1, seconds=1)
    calls = lab.run("lookups").calls
    # One API worker does four seconds of work, and the calls that overlap share it.
    assert calls.end.max() - calls.start.min() > 3.99 and (calls.end - calls.start).max() > 1.5
    assert (sleeper.state, sleeper.peak_tasks, sleeper.peak_concurrency) == ("running", 1, 0)
    sleeper.stop()
    assert sleeper.state == "failed"
    with pytest.raises(labkit.LabError, match="no exercises"):
        lab.check("protect_the_api")

    lab = labkit.start("pools")
    define_lookups(lab, 2)
    assert lab.trigger("lookups").in_flight == 2
