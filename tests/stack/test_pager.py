"""The mock pager, `lab.pager`, and what a lab about alerts could leave for the next lab."""

import httpx
import pytest

import labkit
from support import eventually

ALERTED = """
import time
from datetime import timedelta
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import DAG, Asset, DeadlineAlert, DeadlineReference, SyncCallback, task

def page(summary):
    time.sleep(1)  # a `wait` that returns too early misses this page
    HttpHook("POST", "pager").run("/pages", json={"summary": summary})

def late(context):
    page("deadline")

due = DeadlineAlert(DeadlineReference.DAGRUN_QUEUED_AT, timedelta(seconds=DUE), SyncCallback(late))
with DAG("alerted", deadline=due, on_failure_callback=lambda _: page("DAG")):
    @task(outlets=[Asset("made")])
    def make():
        pass

    @task(on_failure_callback=lambda _: page("task"))
    def fail():
        raise RuntimeError

    make(), fail() >> task(lambda: None, task_id="clean_up")().as_teardown()

with DAG("consumer", schedule=Asset("made") & Asset("never")):
    task(lambda: None, task_id="use")()
"""
TABLES = ("asset", "asset_event", "asset_dag_run_queue", "deadline", "deadline_alert", "callback")


@pytest.fixture
def send(lab, stack):
    url = f"http://127.0.0.1:{stack.runtime.port('mock-api')}"
    with httpx.Client(base_url=url, trust_env=False) as client:
        yield lambda body: client.post("/pager/pages", json=body)


def summaries(lab):
    return sorted(lab.pager.pages().summary)


def tables_with_rows(lab):
    return {name for name in TABLES if len(lab.sql(f"SELECT 1 FROM {name}"))}


def test_only_the_first_page_with_a_key_is_delivered_until_the_pager_is_cleared(lab, send):
    keys, expected = ["a", "b", "a", None, None], [True, True, False, True, True]
    answers = [send({"summary": "Late", "dedup_key": key}) for key in keys]
    assert [answer.json()["delivered"] for answer in answers] == expected
    assert list(lab.pager.pages().delivered) == expected
    lab.pager.clear()
    assert lab.pager.pages().empty
    assert send({"summary": "Late", "dedup_key": "a"}).json() == {"delivered": True}


def test_a_malformed_page_is_refused_and_not_kept(lab, send):
    for field, body in [
        ("summary", {}),
        ("summary", {"summary": ""}),
        ("summary", {"summary": 7}),
        ("summary", {"summary": "x" * 1001}),
        ("dedup_key", {"summary": "Late", "dedup_key": ""}),
        ("dedup_key", {"summary": "Late", "dedup_key": ["a"]}),
    ]:
        answer = send(body)
        assert (answer.status_code, answer.json()["detail"][0]["loc"]) == (422, ["body", field])
    assert lab.pager.pages().empty


def test_wait_refuses_wrong_arguments(lab):
    for dag_ids, hours, words in [
        ((), 0, "Name each DAG"),
        (("absent",), 0, "has not saved a DAG called absent"),
        (("absent",), -1, "must be from 0"),
        (("absent",), float("nan"), "hours"),
        (("absent",), "1", "hours"),
    ]:
        with pytest.raises(labkit.LabError, match=words):
            lab.pager.wait(*dag_ids, hours=hours)


@pytest.mark.slow(seconds=25)
def test_wait_returns_after_the_callbacks_that_are_due_and_start_leaves_nothing(lab):
    lab.dag("alerted", ALERTED, using={"DUE": 2 * 3600})
    lab.run("alerted")
    lab.pager.wait("alerted", hours=1.9)
    assert summaries(lab) == ["DAG", "task"]
    lab.pager.wait("alerted", hours=0.2)
    assert summaries(lab) == ["DAG", "deadline", "task"]

    # Airflow does not fail a run before its teardown task ends, and here that task cannot start.
    lab.rest("PATCH", "/dags/alerted", json={"is_paused": True}).raise_for_status()
    lab.rest("POST", "/dags/alerted/dagRuns", json={"logical_date": None}).raise_for_status()
    assert tables_with_rows(lab) == set(TABLES)
    lab = labkit.start("pools")
    assert tables_with_rows(lab) == set()
    assert lab.pager.pages().empty


@pytest.mark.slow(seconds=15)
def test_a_failed_run_also_misses_its_deadline_on_the_real_clock(lab):
    lab.dag("alerted", ALERTED, using={"DUE": 10})
    assert lab.run("alerted").state == "failed"
    eventually(lambda: summaries(lab) == ["DAG", "deadline", "task"])
    assert list(lab.sql("SELECT missed FROM deadline").missed) == [True]
