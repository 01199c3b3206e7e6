"""The causes in the executor and the services, which a Viewer cannot always see."""

import pytest

import labkit
from sites import Site, causes
from support import eventually

pytestmark = pytest.mark.parametrize("major", [3, 2], ids=["3.3", "2.11"])

SCHEDULER = {3: "scheduler", 2: "airflow2-scheduler"}
TRIGGERER = {3: "triggerer", 2: "airflow2-triggerer"}
WORKER = {3: "worker-1", 2: "airflow2-worker"}
DAGS = """
with DAG("three"):
    Sleep.partial(task_id="t").expand(seconds=[900] * 3)
with DAG("misrouted"):
    Sleep(task_id="t", queue="nowhere")
with DAG("deferred"):
    Defer(task_id="t")
with DAG("late"):
    Sleep(task_id="t")
with DAG("busy", max_active_runs=2, max_active_tasks=3):
    first = Sleep(seconds=0.5, task_id="first", wait_for_downstream=True)
    first >> Sleep.partial(task_id="many", pool="pair").expand(seconds=[0.5] * 4)
with DAG("follower"):
    ExternalTaskSensor(task_id="t", external_dag_id="busy", mode="reschedule", poke_interval=4)
"""


def start(stack, major, services=None):
    site = Site(labkit.start(), stack, major, services)
    site.write("dags.py", DAGS, "three", "follower")
    return site


@pytest.mark.slow(seconds=120)
def test_parallelism_and_then_a_dead_scheduler_and_triggerer(stack, major):
    site = start(stack, major, {SCHEDULER[major]: {"core.parallelism": 2}, TRIGGERER[major]: {}})
    site.trigger("deferred")
    site.reach("deferred", "deferred")
    site.trigger("three")
    site.reach("three", "running", "running", "queued" if major == 3 else "scheduled")
    code, findings = site.why("three")
    [(candidates, stuck)] = causes(findings, "three").items()
    assert (code, stuck, candidates[0]) == (3, None, "parallelism")
    code, findings = site.why("three", "--parallelism=2")
    assert (code, causes(findings, "three")) == (0, {"parallelism": False})
    assert list(site.kit.why("three").limit) == ["parallelism"]

    for service in (TRIGGERER, SCHEDULER):
        site.lab.services.kill(service[major])
    site.trigger("late")
    assert list(site.kit.why("late").limit) == ["scheduler"]
    # Airflow calls a service unhealthy only after 30 s. Until then nothing may be promised.
    assert causes(site.why("late")[1], "late") == {("scheduler",): None}
    both = {"triggerer": True, "scheduler": True}
    eventually(lambda: causes(site.why("deferred")[1], "deferred") == both)
    code, findings = site.why()
    assert (code, causes(findings, "late")) == (1, {"scheduler": True})
    assert causes(findings, "three") == {"scheduler": True, ("lost worker",): None}
    assert "lost worker" in causes(site.why("three", "--executor=local")[1], "three")


@pytest.mark.slow(seconds=120)
def test_celerys_queues_and_workers(stack, major):
    celery = {SCHEDULER[major]: {"core.executor": "CeleryExecutor"}, "redis": {}}
    site = start(stack, major, celery | {WORKER[major]: {"celery.worker_concurrency": 2}})
    site.trigger("three")
    site.trigger("misrouted")
    site.reach("three", "running", "running", "queued")
    site.reach("misrouted", "queued")
    code, findings = site.why()
    [misrouted], [three] = causes(findings, "misrouted"), causes(findings, "three")
    assert code == 3 and "queue" in misrouted
    assert "worker_concurrency" in three and "queue" not in three
    code, findings = site.why("--worker=default=2")
    assert (code, causes(findings, "misrouted")) == (1, {"queue": True})
    assert causes(findings, "three") == {"worker_concurrency": False}

    site.lab.services.kill(WORKER[major])
    assert set(site.kit.why("three").limit) == {"lost worker", "queue"}
    if major == 3:
        eventually(lambda: ("lost worker",) in causes(site.why("three")[1], "three"))


@pytest.mark.slow(seconds=120)
def test_a_busy_and_healthy_airflow_is_never_called_stuck(stack, major):
    site = start(stack, major)
    site.pool("pair", 2)
    dates = [f"2026-03-{day:02}T00:00:00+00:00" for day in range(1, 9)]
    for dag_id, chosen in (("busy", dates), ("follower", dates[1::2])):
        for date in chosen:
            site.trigger(dag_id, date[:10], date)
    readings = []

    def read_once_more():
        readings.append(site.why())
        return site.sql("SELECT state FROM dag_run WHERE state <> 'success'").empty

    eventually(read_once_more, 240)
    assert [each for _, findings in readings for each in findings if each["stuck"]] == []
    assert {"max_active_runs", "external_task"} <= {f["limit"] for _, fs in readings for f in fs}
    assert site.why() == (0, [])
