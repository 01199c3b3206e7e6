"""What lab 06 says of a sensor's timeouts, beyond what its cells show."""

import pytest

import labkit

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("stack")]


def test_a_limit_that_is_a_multiple_of_the_interval_gives_no_extra_poke():
    lab = labkit.start("timeouts")
    source = """
from datetime import timedelta
from airflow.providers.http.sensors.http import HttpSensor
from airflow.sdk import DAG

LIMITS = {"timeout": 8, "execution_timeout": timedelta(seconds=8)}
with DAG("multiples"):
    for name, limit in LIMITS.items():
        HttpSensor(
            task_id=name, http_conn_id="supplier", endpoint="/files/x", poke_interval=4,
            **{name: limit},
        )
"""
    lab.dag("multiples", source)
    pokes = lab.run("multiples").pokes.task_id.value_counts().to_dict()
    assert pokes == {"timeout": 3, "execution_timeout": 2}
