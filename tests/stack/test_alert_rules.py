"""The alert rules of labs 12 and 19, beyond what their cells show."""

import re

import pytest

import labkit
from labkit._course import manifest, notebooks
from support import ROOT, define_lookups, eventually

pytestmark = [pytest.mark.slow(seconds=60), pytest.mark.usefixtures("stack")]


def test_executor_full_fires_with_two_executors_and_a_dot_in_the_pools_name():
    lab = labkit.start("monitoring")
    executors = {"core.executor": "LocalExecutor,CeleryExecutor", "core.parallelism": 2}
    usual = notebooks.constant(manifest.find(ROOT, "monitoring"), "MONITORED")
    lab.services.configure(usual | {"scheduler": usual["scheduler"] | executors})
    lab.prometheus.load_rules(lab.prometheus.file("alerts.yml"), speed=60)
    lab.pools.set("api.inventory", 8)
    define_lookups(lab, 3, 'pool="api.inventory", executor="CeleryExecutor"')
    run = lab.trigger("lookups")
    eventually(lambda: lab.prometheus.alerts()["ExecutorFull"] == "firing")
    open_slots = lab.prometheus.query("airflow_executor_open_slots").set_index("executor").value
    assert open_slots.to_dict() == {"CeleryExecutor": 0, "LocalExecutor": 2}
    assert list(lab.prometheus.query("airflow_pool_scheduled_slots > 0").pool) == ["api__inventory"]
    run.stop()


def test_every_alert_has_promtool_tests_and_they_pass():
    lab = labkit.start("shared")
    files = sorted((ROOT / "docker" / "monitoring").glob("*alerts.yml"))
    assert len(files) > 1
    for file in files:
        tests = f"{file.stem}.test.yml"
        alerts = re.findall(r"alert: (\w+)", file.read_text())
        assert [name for name in alerts if f'"{name}"' not in lab.prometheus.file(tests)] == []
        assert "SUCCESS" in lab.prometheus.test_rules(tests)
    with pytest.raises(labkit.LabError, match="There is no test file"):
        lab.prometheus.test_rules("alerts.yml")


def test_triggerer_silent_fires_when_the_triggerer_is_killed():
    lab = labkit.start("shared")
    lab.services.configure(notebooks.constant(manifest.find(ROOT, "shared"), "WATCHED"))
    lab.prometheus.load_rules(lab.prometheus.file("triggerer-alerts.yml"), speed=30)
    eventually(lambda: len(lab.prometheus.query("airflow_triggerer_heartbeats_total > 2")))
    eventually(lambda: lab.prometheus.alerts()["TriggererSilent"] == "inactive")
    lab.services.kill("triggerer")
    eventually(lambda: lab.prometheus.alerts()["TriggererSilent"] == "firing")
    lab.services.configure({})
