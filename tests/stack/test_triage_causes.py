"""Each cause that a DAG can have, at once in one real Airflow, read by a Viewer and by the kit."""

import httpx
import pytest

import labkit
from labkit._control import commands
from sites import FIRST, SECOND, Site, causes
from support import eventually

pytestmark = pytest.mark.slow(seconds=120)

DAGS = """
with DAG("missing_pool"):
    Sleep(task_id="t", pool="singel") >> Sleep(task_id="after")
with DAG("too_wide"):
    Sleep(task_id="t", pool="single", pool_slots=2)
with DAG("closed_pool"):
    Sleep(task_id="t", pool="closed")
with DAG("full_pool"):
    Sleep.partial(task_id="t", pool="single").expand(seconds=[900, 900, 900])
with DAG("active_tasks", max_active_tasks=1):
    Sleep(task_id="a"), Sleep(task_id="b")
with DAG("across_runs", max_active_tasks=1):
    Sleep(task_id="t")
with DAG("active_runs", max_active_runs=1):
    Sleep(task_id="a") >> Sleep(task_id="b")
with DAG("per_dag"):
    Sleep(task_id="t", max_active_tis_per_dag=1)
with DAG("per_run"):
    Sleep.partial(task_id="t", max_active_tis_per_dagrun=1).expand(seconds=[900, 900])
with DAG("paused", is_paused_upon_creation=True):
    Sleep(task_id="t")
with DAG("retrying"):
    FailsOnTheFirst(task_id="t", retries=1, retry_delay=timedelta(seconds=777))
with DAG("rescheduled"):
    NeverSensor(task_id="t", mode="reschedule", poke_interval=900)
with DAG("deferred"):
    Defer(task_id="t")
with DAG("past"):
    FailsOnTheFirst(task_id="t", depends_on_past=True)
with DAG("deadlock", max_active_runs=1):
    FailsOnTheFirst(task_id="t", depends_on_past=True)
with DAG("downstream"):
    Sleep(seconds=0, task_id="t", wait_for_downstream=True) >> FailsOnTheFirst(task_id="load")
with DAG("future"):
    Sleep(task_id="t")
with DAG("backfilled", schedule="@daily", end_date=datetime(2026, 1, 9)):
    Sleep(task_id="t", pool="closed")
with DAG("source"):
    Sleep(task_id="t")
with DAG("broken_source"):
    FailsOnTheFirst(task_id="t")
sensor = partial(ExternalTaskSensor, task_id="t", poke_interval=3)
with DAG("wrong_date"):
    sensor(external_dag_id="source", execution_delta=timedelta(hours=2), pool="sensors")
with DAG("behind_sensors"):
    Sleep(task_id="t", pool="sensors")
with DAG("right_date"):
    sensor(external_dag_id="source", external_task_id="t", mode="reschedule", poke_interval=900)
with DAG("failed_source"):
    sensor(external_dag_id="broken_source")
with DAG("deferred_sensor"):
    sensor(external_dag_id="source", execution_delta=timedelta(hours=2), deferrable=True)
"""
STALE = """
with DAG("stale"):
    Sleep(task_id="t", pool="single") >> Sleep(task_id="after")
"""
APPROVAL = """
from airflow.providers.standard.operators.hitl import ApprovalOperator

with DAG("approval"):
    ApprovalOperator(task_id="t", subject="Go on?")
"""
#: The states that each DAG's task instances reach in its first run.
FIRST_RUNS = {
    "missing_pool": ["scheduled", "none"],
    "too_wide": ["scheduled"],
    "closed_pool": ["scheduled"],
    "full_pool": ["running", "scheduled", "scheduled"],
    "active_tasks": ["running", "scheduled"],
    "across_runs": ["running"],
    "active_runs": ["running", "none"],
    "per_dag": ["running"],
    "per_run": ["running", "scheduled"],
    "paused": ["none"],
    "retrying": ["up_for_retry"],
    "rescheduled": ["up_for_reschedule"],
    "deferred": ["deferred"],
    "past": ["failed"],
    "deadlock": ["failed"],
    "downstream": ["success", "failed"],
    "source": ["running"],
    "broken_source": ["failed"],
    "wrong_date": ["running"],
    "right_date": ["up_for_reschedule"],
    "failed_source": ["running"],
    "deferred_sensor": ["deferred"],
}
BOTH = {
    "missing_pool": {"missing pool": True, "upstream": True},
    "too_wide": {"pool_slots": True},
    "closed_pool": {"pool": True},
    "full_pool": {"pool": False},
    "active_tasks": {"max_active_tasks": False},
    "active_runs": {"max_active_runs": False, "upstream": False},
    "per_dag": {"max_active_tis_per_dag": False},
    "per_run": {"max_active_tis_per_dagrun": False},
    "paused": {"paused": True},
    "stale": {"pool": False, "stale DAG": True},
    "retrying": {"retry_delay": False},
    "rescheduled": {"poke_interval": False},
    "deferred": {"trigger": False},
    "past": {"depends_on_past": True},
    "deadlock": {"depends_on_past": True, "max_active_runs": True},
    "downstream": {"wait_for_downstream": True, "upstream": True},
    "future": {"run_after": False},
    "source": {},
    "wrong_date": {"external_task": True},
    "behind_sensors": {"pool": True},
    "right_date": {"external_task": False},
    "failed_source": {"external_task": True},
}
EXPECTED = {
    3: BOTH
    | {
        "across_runs": {},
        # More than 20 other runs are running.
        "backfilled": {"scheduler": None, "backfill": None},
        "approval": {"input": None},
        "deferred_sensor": {"external_task": None},
    },
    2: BOTH
    | {
        "across_runs": {"max_active_tasks": False},
        "backfilled": {"backfill": None, "pool": True},
        "deferred_sensor": {"external_task": True},
    },
}


def arrange(site):
    for name, slots in {"single": 1, "closed": 0, "sensors": 1}.items():
        site.pool(name, slots)
    site.write("stale.py", STALE, "stale")
    site.write("causes.py", DAGS, *FIRST_RUNS)
    for dag_id in FIRST_RUNS:
        site.trigger(dag_id)
    for dag_id, states in FIRST_RUNS.items():
        site.reach(dag_id, *states)
    for dag_id in ("across_runs", "active_runs", "per_dag", "past", "deadlock", "downstream"):
        site.trigger(dag_id, "second", SECOND)
    site.trigger("behind_sensors")
    site.trigger("stale")
    (arrange_3 if site.major == 3 else arrange_2)(site)
    site.reach("stale", "scheduled", "none")
    site.lab.dag_folder.remove("stale.py")
    stale = "is_stale" if site.major == 3 else "NOT is_active"
    eventually(lambda: len(site.sql(f"SELECT dag_id FROM dag WHERE {stale}")))
    running = "SELECT run_id FROM dag_run WHERE dag_id = 'deadlock' AND state = 'running'"
    eventually(lambda: list(site.sql(running).run_id) == ["second"])
    site.admin("POST", "dags", "deadlock", "dagRuns", "first", "clear", dry_run=False)
    site.reach("per_dag", "running", "scheduled")
    site.reach("behind_sensors", "scheduled")
    # Only a poke after the failure shows that the sensor does not stop at one.
    eventually(lambda: site.why("failed_source")[0] == 1)


def arrange_3(site):
    site.trigger("future", date=None, run_after="2099-01-01T00:00:00Z")
    days = {"from_date": "2026-01-02T00:00:00Z", "to_date": "2026-01-04T00:00:00Z"}
    site.admin("POST", "backfills", dag_id="backfilled", max_active_runs=1, **days)
    site.write("approval.py", APPROVAL, "approval")
    site.trigger("approval")
    site.reach("approval", "awaiting_input")
    site.reach("across_runs", "running", "running")


def arrange_2(site):
    site.trigger("future", date="2099-01-01T00:00:00+00:00")
    # Its process dies, and leaves its run behind.
    backfill = "airflow2-cli dags backfill backfilled -s 2026-01-02 -e 2026-01-02"
    script = f"setsid python -m services.launch {backfill} >/dev/null 2>&1 & echo $!"
    group = commands.run(site.stack, "airflow2-scheduler", ["sh", "-c", script])
    try:
        site.reach("backfilled", "scheduled")
    finally:
        commands.run(site.stack, "airflow2-scheduler", ["sh", "-c", f"kill -KILL -{group}"])
    site.reach("across_runs", "running", "scheduled")


@pytest.fixture(scope="module", params=[3, 2], ids=["3.3", "2.11"])
def site(request, stack):
    more = {"airflow2-triggerer": {}} if request.param == 2 else None
    site = Site(labkit.start(), stack, request.param, more)
    arrange(site)
    return site


def test_the_viewer_can_neither_read_the_configuration_nor_change_anything(site):
    login = {"username": "viewer", "password": site.stack.secret("viewer")}
    with httpx.Client(base_url=site.url, trust_env=False, timeout=60) as viewer:
        if site.major == 3:
            token = viewer.post("/auth/token", json=login).json()["access_token"]
            viewer.headers["Authorization"] = f"Bearer {token}"
        else:
            viewer.auth = tuple(login.values())
        api = f"/api/v{site.major - 1}"
        assert viewer.get(f"{api}/pools").status_code == 200
        assert viewer.get(f"{api}/config").status_code == 403
        assert viewer.delete(f"{api}/pools/closed").status_code == 403


def test_a_viewer_is_told_each_cause_and_whether_it_will_end(site):
    code, findings = site.why()
    expected = EXPECTED[site.major]
    assert {dag_id: causes(findings, dag_id) for dag_id in expected} == expected
    outlooks = [each["stuck"] for each in findings]
    assert code == 1 and outlooks == sorted(outlooks, key=[True, None, False].index)
    by_cause = {(each["dag_id"], each["limit"]): each for each in findings}
    assert by_cause["full_pool", "pool"]["waiting"] == 2
    assert by_cause["active_runs", "max_active_runs"]["task_id"] is None
    assert by_cause["deadlock", "depends_on_past"]["deadlock"]
    assert "777 s" in by_cause["retrying", "retry_delay"]["detail"]


def test_the_kit_says_the_same(site):
    table, expected = site.kit.why(), dict(EXPECTED[site.major])
    # The kit does not decrypt a trigger's arguments.
    expected["deferred_sensor"] = {"external_task": None}
    found = {name: table[table.dag_id == name] for name in expected}
    assert {n: dict(zip(t.limit, t.stuck, strict=True)) for n, t in found.items()} == expected


def test_one_dags_chain_is_followed_into_other_dags(site):
    code, [finding] = site.why("behind_sensors", "first")
    [step] = finding["chain"]
    assert (code, finding["limit"], step["dag_id"]) == (1, "pool", "wrong_date")
    assert "source at 2026-02-28 22:00:00 UTC, which does not exist" in step["detail"]
    assert site.why("right_date")[0] == 0
    assert site.why("source") == (0, [])
    assert finding["since"] > FIRST if site.major == 3 else finding["since"] is None
