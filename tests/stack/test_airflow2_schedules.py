"""Following runs that Airflow 2's own schedule creates."""

import pytest

import labkit

SOURCE = """
import time
from datetime import datetime

import airflow

# So that Airflow 2 cannot have parsed the file when `lab.dag` returns.
time.sleep(4 if airflow.__version__.startswith("2") else 0)
dates = {"start_date": datetime(2026, 3, 1), "end_date": datetime(2026, 3, 2)}
with airflow.DAG("nightly", schedule="@daily", catchup=True, **dates):
    from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator

    SQLExecuteQueryOperator(task_id="load", conn_id="analytics", sql="SELECT 1")
"""


@pytest.mark.slow(seconds=40)
def test_attach_waits_until_airflow_2_has_parsed_a_new_file(lab):
    lab.services.configure({"airflow2-scheduler": {}})
    lab.dag("nightly", SOURCE)
    runs = lab.airflow2.attach("nightly")
    runs.wait()
    assert list(runs.tries.state) == ["success", "success"]
    with pytest.raises(labkit.LabError, match="Did you mean nightly"):
        lab.airflow2.attach("nighty")
