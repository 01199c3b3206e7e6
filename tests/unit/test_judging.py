"""What the judges of every lab require of a record."""

import re

import pytest

from labkit._control.experiment import UnknownCallerError
from labkit._course.checking import judging
from labkit._course.verdict import Inconclusive, NotYet
from labkit._evidence.record import Resize
from labkit._evidence.stalls import Stall
from records import call, connection, one_try, record

OUTSIDE = call("/stock/outside", task_id=None, service=None)
PARSING = call("/stock/parsing", task_id=None, service="dag-processor")
NO_POOL = Stall("dag", "load", 1, "pool", "Its pool is missing.")
RETRY = Stall("dag", "send", 1, "retry_delay", "It has 300 s to go.")
UPSTREAM = Stall("dag", "report", 1, "upstream", "It waits for `load`.")


def not_yet(words):
    return pytest.raises(NotYet, match=re.escape(words))


def waves(*sizes, **fields):
    """A record with so many calls in each wave."""
    calls = [call(wave=wave, **fields) for wave, size in enumerate(sizes, 1) for _ in range(size)]
    return record(calls=calls)


def test_only_a_call_from_outside_airflow_casts_doubt():
    assert judging.doubt_about_callers(record(calls=[call(), PARSING])) is None
    doubt = judging.doubt_about_callers(record(calls=[call(), OUTSIDE]))
    assert "cannot tell who sent `GET /stock/outside`" in doubt


@pytest.mark.parametrize("function", [judging.of_tasks, judging.trusted])
def test_calls_that_no_task_made_are_left_out(function):
    everyones = record(tries=[one_try()], calls=[OUTSIDE, call(), PARSING])
    assert function(everyones) == record(tries=[one_try()], calls=[call()])


def test_a_record_that_lost_a_try_is_not_trusted():
    with pytest.raises(Inconclusive, match="state mismatch"):
        judging.trusted(record(lost_a_try=True))


@pytest.mark.parametrize("service", ["scheduler", "triggerer"])
def test_a_call_that_an_unknown_task_may_have_made_is_not_trusted(service):
    with pytest.raises(UnknownCallerError, match="which task sent `GET /stock/a`"):
        judging.trusted(record(calls=[call(task_id=None, service=service)]))


@pytest.mark.parametrize(
    ("state", "stalls", "seen", "advice"),
    [
        ("scheduled", [NO_POOL, UPSTREAM], "`dag.load` never started. Its pool is missing.", ""),
        (
            "up_for_retry",
            [NO_POOL, RETRY],
            "`dag.load` never started. Its pool is missing. "
            "`dag.send` waits for a retry. It has 300 s to go.",
            " The check waits for 120 s, so keep `retry_delay` short.",
        ),
        (
            "running",
            [RETRY],
            "a deadlock: each running task waited for a connection or a lock that another held.",
            "",
        ),
    ],
)
def test_an_unfinished_run_is_told_what_stopped_it(state, stalls, seen, advice):
    finding = judging.unfinished(record(tries=[one_try(state=state)]), stalls, waited=120)
    assert str(finding) == f"Seen: {seen}\nWanted: every task runs to the end.{advice}"


@pytest.mark.parametrize(("failed", "words"), [("bab", "in a, b."), ("", "in no task.")])
def test_a_failed_run_names_its_failed_tasks(failed, words):
    tries = [one_try(), *(one_try(task_id=name, state="failed") for name in failed)]
    judging.require_success(record(tries=tries))
    with not_yet(f"the run failed, {words}"):
        judging.require_success(record(tries=tries, run_states=("success", "failed")))


@pytest.mark.parametrize(
    ("done", "words"),
    [
        ("ab", "2 of the 3 files that this run asked for."),
        ("abcc", "3 of the 3 files that this run asked for, and 1 that it did not ask for."),
        ("axy", "1 of the 3 files that this run asked for, and 2 that it did not ask for."),
    ],
)
def test_each_thing_is_done_once_in_any_order(done, words):
    judging.require_each_once("cab", "abc", "files")
    with not_yet(words):
        judging.require_each_once(done, "abc", "files")


@pytest.mark.parametrize("other", [call(status=429), call(dag_id="rival")])
def test_only_the_dags_own_successful_calls_are_its_work(other):
    judging.require_work(record(calls=[other, call()]), "dag", ["/stock/a"])
    with not_yet("0 of the 1 calls"):
        judging.require_work(record(calls=[other]), "dag", ["/stock/a"])


@pytest.mark.parametrize(
    "other",
    [call(), call(try_number=None), call(try_number=2, status=500), call("/b", try_number=2)],
)
def test_a_later_try_must_make_the_call_of_a_killed_task(other):
    judging.require_made_again(record(calls=[other, call(try_number=2)]), "/stock/a")
    with not_yet("no later try made the export"):
        judging.require_made_again(record(calls=[other]), "/stock/a")


@pytest.mark.parametrize(
    ("pool", "slots", "words"),
    [("api", 8, "`api` has the size 4"), ("api", 3, "has the size 4"), ("b", 4, "does not exist")],
)
def test_a_pools_last_size_must_be_the_right_one(pool, slots, words):
    resized = record(resizes=(Resize("api", 8, 0), Resize("api", 4, 1)))
    judging.require_size(resized, "api", 4)
    with not_yet(words):
        judging.require_size(resized, pool, slots)


def test_the_budget_counts_the_workers_of_every_dag_at_one_moment():
    both = record(calls=[call(dag_id="b", workers=3), call(dag_id="a"), call(dag_id="a", wave=2)])
    judging.require_within(both, 4)
    with not_yet("`a` and `b` kept 4 of the API workers busy at once.\nWanted: never more"):
        judging.require_within(both, 3)


def test_only_the_last_wave_may_leave_room():
    judging.require_no_slack(waves(4, 3), 4)
    with not_yet("`dag.task` had to wait while only 3 of the 4 API workers were in use"):
        judging.require_no_slack(waves(3, 4), 4)


def test_slack_cannot_be_ruled_out_if_the_gate_stopped_waiting():
    with pytest.raises(Inconclusive, match="The peak may be too low"):
        judging.require_no_slack(waves(3, 4, released="impatient"), 4)


@pytest.mark.parametrize(("rows", "row"), [("calls", call), ("connections", connection)])
def test_a_record_is_exact_unless_the_gate_stopped_waiting(rows, row):
    judging.require_exact(record(**{rows: [row()]}))
    with pytest.raises(Inconclusive, match="the gate stopped waiting for the scheduler"):
        judging.require_exact(record(**{rows: [row(), row(released="impatient")]}))
