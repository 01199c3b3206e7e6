"""What a check does in any lab. The answers to each exercise are in test_answers.py."""

import pytest

import labkit
from answers import attempt
from labkit._course.checking import check_context
from labkit._course.verdict import Inconclusive
from labkit._notebook.run import experiment_of
from support import define, eventually


def test_a_new_comment_is_no_attempt_but_a_new_pool_size_is(stack):
    def with_a_pool_of(slots):
        edits, pools = [["@dag(", "# Hmm.\n@dag("]], {"api_inventory_shared": slots}
        return attempt("pools", "protect_the_api", start_from="starter", edits=edits, pools=pools)

    untouched = with_a_pool_of(32)
    assert (untouched.status, untouched.run) == ("not attempted", None)
    resized = with_a_pool_of(8)
    assert (resized.status, resized.run.peak_load) == ("not yet", 20)


def test_a_run_that_does_not_end_in_time_is_inconclusive(stack, monkeypatch):
    monkeypatch.setattr(check_context, "TIMEOUT_SECONDS", 0.2)
    assert attempt("tour", "all_at_once").status == "inconclusive"


def test_a_verdict_shows_the_learners_text_as_text():
    html = labkit.Verdict("x", "not yet", "pool `<script>`")._repr_html_()
    assert "<code>&lt;script&gt;</code>" in html


@pytest.mark.slow
def test_predictions_are_held_to_one_run_whose_figures_are_not_given_away(stack):
    lab = labkit.start("timeouts")
    assert lab.check("longest_wait", answer={"minutes": 30}).status == "not attempted"
    verdicts = [lab.check("longest_wait", answer={"minutes": m}) for m in (100, 160, 130.0)]
    assert [each.status for each in verdicts] == ["not yet", "not yet", "passed"]
    assert "130" not in verdicts[0].message
    assert verdicts[0].run is verdicts[2].run


@pytest.mark.slow
def test_a_try_lost_to_a_stalled_scheduler_is_not_blamed_on_the_dag(lab, stack, capsys):
    body = """
        @task.sensor(mode="reschedule", poke_interval=3, timeout=120)
        def wait():
            __import__("time").sleep(2)
            return False

        wait()"""
    define(lab, "stalled", body)
    pid = str(lab.services.processes("scheduler").pid[0])
    run = lab.trigger("stalled")

    def send(signal):
        stack.runtime.execute("scheduler", ["sh", "-c", f"kill -{signal} {pid}"])

    def state():
        return lab.sql("SELECT state FROM task_instance").state.item()

    def pokes_due():
        return len(lab.sql("SELECT id FROM task_reschedule WHERE reschedule_date < now()"))

    def stall_across_one_poke():
        """Whether that fails the try depends on where in its loop the scheduler was."""
        if state() == "running":
            before = pokes_due()
            send("STOP")
            try:
                lab.watch(lambda: {"due": pokes_due()}, until=lambda now: now["due"] > before)
            finally:
                send("CONT")
        return state() == "failed"

    eventually(stall_across_one_poke, 100)
    with pytest.raises(Inconclusive, match="state mismatch"):
        lab._checking.finish(experiment_of(run))
    assert "queued the next poke" in capsys.readouterr().err
    assert "finished with state success, but the task instance's" in lab.logs("scheduler")
