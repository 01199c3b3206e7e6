"""A lab can change the services, and the next set-up cell puts them back."""

import pytest

import labkit
from labkit._authoring import verify
from labkit._control import reconfigure
from labkit._course import manifest
from labkit._stack.services import MIGRATION, SERVICES
from support import ROOT, define_lookups

CELERY = {
    "scheduler": {"core.executor": "CeleryExecutor", "core.parallelism": 4},
    "redis": {},
    "worker-1": {"celery.worker_concurrency": 2},
}


def assert_as_new(stack):
    lab = labkit.start("pools")
    running = {name for name, code in stack.runtime.exit_codes().items() if code is None}
    assert running - {MIGRATION} == set(SERVICES)
    assert lab.sql("SELECT dag_id FROM dag").empty
    jobs = lab.sql("SELECT job_type FROM job ORDER BY 1").job_type
    assert list(jobs) == ["DagProcessorJob", "SchedulerJob", "TriggererJob"]
    assert lab.sql("SHOW log_statement").iloc[0, 0] == "none"
    define_lookups(lab, 12)
    run = lab.run("lookups")
    assert (run.state, run.peak_concurrency) == ("success", 12)
    assert set(lab.calls().service) == {"scheduler"}


def test_bad_requests_are_refused_before_anything_changes(lab, stack):
    services, folder = lab.services, lab.dag_folder
    for request, message in [
        (lambda: services.configure(["redis"]), "Give a dictionary"),
        (lambda: services.configure({"postgres": {}}), "Choose from dag-processor, scheduler"),
        (lambda: services.configure({"scheduler": {"parallelism": 4}}), "section.key"),
        (lambda: services.configure({"scheduler": {"core.parallelism": 5000}}), "1 to 64"),
        (lambda: services.configure({"scheduler": {"core.executor": "a\nb"}}), "one line"),
        (lambda: services.configure({"redis": {"a.b": 1}}), "takes no settings"),
        (lambda: services.configure({"worker-1": {}}), "needs its broker"),
        (lambda: services.kill("api-server"), "cannot kill"),
        (lambda: services.kill("worker-1"), "has not been started"),
        (lambda: services.kill_process("scheduler", 1), "has no child 1"),
        (lambda: services.kill_process("scheduler", None), "`pid` must be a whole number"),
        (lambda: services.processes("redis"), "is not running"),
        (lambda: folder.write({"../escape.py": ""}), "plain file name"),
        (lambda: folder.remove("../../secrets/jwt"), "plain file name"),
        (lambda: folder.write({f"{n}.py": "" for n in range(1001)}), "1 to 1000"),
        (lambda: lab.prometheus.query("up"), "prometheus is not running"),
        (lambda: lab.prometheus.file("../airflow.cfg"), "Choose from alerts"),
        (lambda: lab.airflow2.run("any"), "airflow2-scheduler is not running"),
        (lambda: lab.sql("SELECT 1", database="airflow2"), "is not running"),
        (lambda: lab.watch(lambda: 3), "must return a dictionary"),
        (lambda: lab.watch(lambda: {"n": 3}, until=lambda r: False, seconds=0.1), "'n': 3"),
        (lambda: lab.hold_lock("DELETE FROM dag").__enter__(), "read-only"),
    ]:
        with pytest.raises(labkit.LabError, match=message):
            request()
    assert stack.changes.read() == {}
    assert "SUCCESS" in lab.prometheus.test_rules()


@pytest.mark.slow
def test_a_killed_scheduler_a_held_lock_and_a_recording_are_all_put_back(lab, stack):
    define_lookups(lab, 2)
    lab.trigger("lookups")
    lab.services.kill("scheduler")
    lab.services.kill("dag-processor")
    # Entered and never left, as in a kernel that is stuck.
    held, recording = lab.hold_lock("SELECT pg_advisory_xact_lock(2)"), lab.record_sql()
    held.__enter__(), recording.__enter__()
    assert_as_new(stack)
    with pytest.raises(labkit.StackBusyError, match="has taken over"):
        recording.__exit__(None, None, None)


@pytest.mark.slow
def test_an_interrupt_while_services_start_is_put_back(lab, stack, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(reconfigure, "_await_ready", interrupt)
        lab.services.configure(CELERY)
    assert_as_new(stack)


@pytest.mark.slow
def test_a_setting_that_stops_a_service_is_named_and_put_back(lab, stack):
    with pytest.raises(labkit.StackError, match=r"(?s)scheduler service stopped.*NoSuchExecutor"):
        lab.services.configure({"scheduler": {"core.executor": "NoSuchExecutor"}})
    assert_as_new(stack)


@pytest.mark.slow
def test_why_names_the_causes_on_celery_and_stopped_runs_free_their_slots(lab, stack):
    def limits(run):
        return dict(lab.why(run)[["limit", "waiting"]].to_numpy())

    lab.services.configure(CELERY)
    define_lookups(lab, 4, task_options='queue="nowhere"', dag_id="misrouted")
    assert limits(lab.trigger("misrouted")) == {"queue": 4}
    define_lookups(lab, 5)
    run = lab.trigger("lookups")
    assert limits(run) == {"worker_concurrency": 2, "parallelism": 1}
    assert lab.services.queue_lengths() == {"default": 2}
    lab.services.kill("worker-1")
    assert limits(run) == {"lost worker": 2, "queue": 2, "parallelism": 1}
    assert_as_new(stack)


@pytest.mark.slow(seconds=240)
@pytest.mark.parametrize("name", ["pools", "rates"])
def test_a_lab_passes_on_celery(stack, monkeypatch, name):
    monkeypatch.setenv("LABKIT_EXECUTOR", "celery")
    outcome, report = verify.run_nbval(manifest.find(ROOT, name), stack)
    assert outcome == "passed", report
    assert "Executing workload in Celery" in stack.runtime.logs("worker-1")
