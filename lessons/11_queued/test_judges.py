"""Lab 11's judges, on records and on what happened to the task's process."""

from dataclasses import replace

import pytest

import records
from labkit._course.checking.check_context import TaskProcess
from labkit._course.verdict import Inconclusive, NotYet
from support import checks_of

checks = checks_of("queued")
DAY = "2024-05-01"
PROCESS = TaskProcess("report", -1, queue="reports", service="worker-2", pid=71)


def judge_tries(*states, day=DAY):
    """The first try's call is cut off by the kill, and each later one is answered."""
    tries = [records.one_try(try_number=n, state=state) for n, state in enumerate(states, 1)]
    calls = [records.call(f"/exports/{DAY}", status=None)]
    calls += [records.call(f"/exports/{day}", try_number=each.try_number) for each in tries[1:]]
    return checks.judge_delivered(records.record(state=states[-1], tries=tries, calls=calls), DAY)


def test_a_prompt_retry_on_the_large_worker_passes():
    assert checks.judge_queue(PROCESS) == PROCESS
    checks.judge_reaction("settled")
    assert "the next try succeeded" in judge_tries("failed", "success")


@pytest.mark.parametrize(
    ("process", "words"),
    [
        (replace(PROCESS, queue="default"), "in the queue `default`, so worker-1 could"),
        (None, "had no process to kill"),
    ],
)
def test_the_task_must_have_a_process_in_the_right_queue(process, words):
    with pytest.raises(NotYet, match=words):
        checks.judge_queue(process)


@pytest.mark.parametrize(
    ("reaction", "finding", "words"),
    [
        ("overdue", NotYet, "10 s after its process was killed, the task still waited"),
        ("none", Inconclusive, "Airflow did not react to the kill within 120 s"),
    ],
)
def test_a_task_that_is_not_retried_in_time_does_not_pass(reaction, finding, words):
    with pytest.raises(finding, match=words):
        checks.judge_reaction(reaction)


@pytest.mark.parametrize(
    ("states", "day", "words"),
    [
        (["failed"], DAY, "the run failed when the task's process was killed"),
        (["failed", "failed"], DAY, "was retried after its process was killed, but the run failed"),
        (["failed", "success"], "2026-03-01", "no later try made the export"),
    ],
)
def test_each_fault_after_the_kill_is_named(states, day, words):
    with pytest.raises(NotYet, match=words):
        judge_tries(*states, day=day)
