"""Whatever state lab 08 is left in, the stack recovers. And its advice for that day holds."""

import pytest

import labkit
from labkit._authoring import verify
from labkit._control import cleanup
from labkit._course import manifest, notebooks
from labkit._stack.services import SERVICES
from support import ROOT, define, eventually

pytestmark = pytest.mark.slow(seconds=60)

FRIDAY = {"users": 1000, "campaigns": 100}
BLAST = notebooks.dag_sources(notebooks.source(manifest.find(ROOT, "expand")).cells)["blast"]
# A scheduler that has just started has long transactions too, so both lists must be ready.
EXPANDING = """SELECT FROM pg_stat_activity WHERE application_name = 'scheduler'
               AND xact_start < now() - interval '3 seconds'
               AND (SELECT count(*) FROM task_instance
                    WHERE dag_id = 'blast' AND state = 'success') = 2"""


def expanding(lab):
    return lab.sql(f"SELECT EXISTS ({EXPANDING})")["exists"].item()


def mapped_rows(lab):
    return lab.sql("SELECT count(*) FROM task_instance WHERE map_index >= 0")["count"].item()


def trigger(lab, dag_id, conf):
    body = {"logical_date": None, "conf": conf}
    lab.rest("POST", f"/dags/{dag_id}/dagRuns", json=body).raise_for_status()


@pytest.fixture
def lab(stack):
    lab = labkit.start("expand")
    lab.pools.set("api_mail_shared", 0)
    lab.dag("blast", BLAST)
    return lab


@pytest.mark.slow(seconds=200)
def test_lab_01_passes_after_an_interrupt_in_mid_expansion(stack, metadata, open_notebook):
    notebook = open_notebook()
    notebook.ok(f'import labkit; lab = labkit.start("expand"); lab.dag("blast", {BLAST!r})')
    notebook.client.execute(f'lab.measure_expansion("blast", canary="canary", conf={FRIDAY})')
    eventually(lambda: metadata.rows(f"SELECT EXISTS ({EXPANDING})")[0]["exists"])

    notebook.kernel.interrupt_kernel()
    assert notebook.client.get_shell_msg(timeout=240)["content"]["ename"] == "KeyboardInterrupt"
    assert metadata.rows("SELECT run_id FROM dag_run WHERE dag_id = 'blast'") == []
    outcome, report = verify.run_nbval(manifest.find(ROOT, "pools"), stack)
    assert outcome == "passed", report


def test_the_next_lab_clears_an_expansion_that_nobody_stopped(stack, lab):
    trigger(lab, "blast", FRIDAY)
    eventually(lambda: expanding(lab))
    fresh = labkit.start("tour")
    define(fresh, "one", "task(lambda: 1, task_id='t')()")
    assert fresh.run("one").state == "success"
    assert mapped_rows(fresh) == 0
    assert stack.health() == dict.fromkeys(SERVICES, "healthy")


def test_a_run_with_thousands_of_rows_is_deleted(lab):
    body = (
        "task(lambda a, b: 1, task_id='t', pool='api_mail_shared').expand(a=[0] * 50, b=[0] * 50)"
    )
    define(lab, "literal", body)
    trigger(lab, "literal", {})
    assert eventually(lambda: mapped_rows(lab)) == 2500
    assert lab.run("canary").state == "success"
    assert mapped_rows(lab) == 0


def test_a_pause_and_a_restart_end_an_expansion_with_no_row_made(stack, lab):
    trigger(lab, "blast", FRIDAY)
    eventually(lambda: expanding(lab))
    lab.rest("PATCH", "/dags/blast", json={"is_paused": True}).raise_for_status()
    stack.runtime.kill("scheduler")
    stack.runtime.revive("scheduler")
    trigger(lab, "canary", {})
    query = "SELECT state FROM dag_run ORDER BY dag_id"
    eventually(lambda: lab.sql(query).state.tolist() == ["running", "success"], 180)
    assert mapped_rows(lab) == 0
    assert cleanup.stop_runs(lab._context.clients) == "failed"


def test_a_measurement_that_cannot_be_made_says_why(lab):
    with pytest.raises(labkit.LabError, match="ended before any task was expanded"):
        lab.measure_expansion("blast", canary="canary", conf={"users": 1025})
    with pytest.raises(labkit.LabError, match="No mapped row had appeared"):
        lab.measure_expansion("blast", canary="canary", timeout=0.01)
    assert cleanup.unfinished_runs(lab._context.clients) == []
