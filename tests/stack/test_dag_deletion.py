"""Deleting single DAGs, and what a set-up cell leaves of backfills and bundles."""

import json

import pytest

import labkit
from support import define, eventually

TWO_DAYS = (
    "schedule='@daily', catchup=True, start_date=__import__('pendulum').datetime(2026, 3, 1), "
    "end_date=__import__('pendulum').datetime(2026, 3, 2)"
)
SLEEPS = "task(task_id='t')(lambda: __import__('time').sleep(600))()"
FEBRUARY = {"from_date": "2026-02-01T00:00Z", "to_date": "2026-02-04T00:00Z"}


def running(lab, dag_id, database="airflow"):
    query = f"SELECT pid FROM task_instance WHERE dag_id = '{dag_id}' AND state = 'running'"
    return set(lab.sql(query, database=database).pid.dropna())


@pytest.mark.slow(seconds=20)
def test_a_deleted_dag_starts_from_the_beginning_and_others_go_on(lab):
    for dag_id in ("gone", "kept"):
        define(lab, dag_id, SLEEPS, TWO_DAYS)
    eventually(lambda: len(running(lab, "gone")) == len(running(lab, "kept")) == 2)
    lab.rest("POST", "/backfills", json={"dag_id": "gone", **FEBRUARY}).raise_for_status()
    stopped, kept = running(lab, "gone"), running(lab, "kept")

    lab.dag_folder.delete("gone", "never_saved", "../kept")
    assert not stopped & set(lab.services.processes("scheduler").pid)
    assert set(lab.sql("SELECT dag_id FROM dag UNION SELECT dag_id FROM dag_run").dag_id) == {
        "kept"
    }
    assert lab.sql("SELECT id FROM backfill").empty

    define(lab, "gone", SLEEPS, TWO_DAYS)
    eventually(lambda: len(running(lab, "gone") - stopped) == 2)
    assert running(lab, "kept") == kept


@pytest.mark.slow(seconds=50)
def test_a_dag_is_deleted_on_airflow_2_as_well(lab):
    source = """
from datetime import datetime
from airflow import DAG
from airflow.operators.python import PythonOperator

with DAG("both", schedule="@once", start_date=datetime(2026, 3, 1)):
    PythonOperator(task_id="t", python_callable=lambda: __import__("time").sleep(600))
"""
    lab.services.configure({"airflow2-scheduler": {}})
    lab.dag("both", source)
    eventually(lambda: running(lab, "both", "airflow2"))
    stopped = running(lab, "both", "airflow2")
    lab.dag_folder.delete("both")
    assert not stopped & set(lab.services.processes("airflow2-scheduler").pid)
    assert lab.sql("SELECT dag_id FROM dag", database="airflow2").empty
    lab.dag("both", source)
    eventually(lambda: running(lab, "both", "airflow2") - stopped)


@pytest.mark.slow(seconds=50)
def test_the_set_up_leaves_no_backfill_and_no_bundle(lab, stack):
    lab.git.commit({"README": "DAGs"}, "Begin")
    commit = lab.git.commit({"a.py": "from airflow.sdk import DAG\ndag = DAG('in_git')"}, "Add")
    bundle = {
        "name": "team",
        "classpath": "airflow.providers.git.bundles.git.GitDagBundle",
        "kwargs": {"repo_url": lab.git.url, "tracking_ref": "main"},
    }
    define(lab, "paused", SLEEPS, TWO_DAYS)
    lab.rest("PATCH", "/dags/paused", json={"is_paused": True}).raise_for_status()
    lab.rest("POST", "/backfills", json={"dag_id": "paused", **FEBRUARY}).raise_for_status()
    settings = {"dag_processor.dag_bundle_config_list": json.dumps([bundle])}
    lab.services.configure({"dag-processor": settings})
    eventually(lambda: commit in set(lab.sql("SELECT bundle_version FROM dag").bundle_version))
    clones = ["test", "-d", "lab/data/clones/team"]
    assert stack.runtime.execute("api-server", clones).exit_code == 0

    lab = labkit.start("pools")
    for table in ("dag", "dag_run", "backfill", "dag_version"):
        assert lab.sql(f"SELECT * FROM {table}").empty
    assert stack.runtime.execute("api-server", clones).exit_code == 1
    define(lab, "after", SLEEPS)
    assert lab.sql("SELECT name, active FROM dag_bundle").values.tolist() == [["dags-folder", True]]
