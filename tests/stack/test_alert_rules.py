"""Lab 12's alert rules on real metrics, beyond what its cells show."""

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
