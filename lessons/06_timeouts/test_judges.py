"""Lab 06's judges, on records."""

import pytest

import records
from labkit._course.verdict import NotYet
from support import checks_of

checks = checks_of("timeouts")
EXERCISES = {exercise.name: exercise for exercise in checks.EXERCISES}


def poke(file, second, status=404, **fields):
    return records.call(f"/supplier/files/{file}", wave=second, status=status, **fields)


def failed_tries(**tasks):
    """For each task, a list with the number of pokes in each of its tries."""
    tries, calls = [], []
    for task_id, counts in tasks.items():
        for number, count in enumerate(counts, 1):
            who = {"task_id": task_id, "try_number": number}
            tries.append(records.one_try(**who, state="failed"))
            calls += [poke(task_id, 10 * number + 4 * n, **who) for n in range(count)]
    return records.record(state="failed", tries=tries, calls=calls)


POKES = {"a": [3], "b": [1, 1], "c": [2, 3]}
COUNTS = {"a_tries": 1, "a_pokes": 3, "b_tries": 2, "b_pokes": 2, "c_tries": 2, "c_pokes": 5}


def test_the_right_counts_pass():
    assert EXERCISES["predict_the_counts"].judge(failed_tries(**POKES), COUNTS) == (
        "The run agrees: a_tries = 1, a_pokes = 3, b_tries = 2, b_pokes = 2, c_tries = 2, "
        "c_pokes = 5."
    )


@pytest.mark.parametrize(
    ("change", "wrong"),
    [
        ({"a": [2]}, "`a_pokes`"),
        ({"b": [2]}, "`b_tries`"),
        ({"c": [2, 3, 3]}, "`c_tries`, `c_pokes`"),
    ],
)
def test_each_wrong_count_is_named(change, wrong):
    with pytest.raises(NotYet, match=rf"different number for {wrong}\."):
        EXERCISES["predict_the_counts"].judge(failed_tries(**POKES | change), COUNTS)


def test_the_longest_wait_is_six_sleeps_and_two_delays():
    message = EXERCISES["longest_wait"].judge(failed_tries(stock=[3, 3, 3]), {"minutes": 130})
    assert message == "The run agrees: minutes = 130."


@pytest.mark.parametrize("pokes", [[3, 3, 2], [3, 3, 3, 1]], ids=["a sleep less", "a delay more"])
def test_another_wait_is_not_yet(pokes):
    with pytest.raises(NotYet, match="different number for `minutes`"):
        EXERCISES["longest_wait"].judge(failed_tries(stock=pokes), {"minutes": 130})


#: `answers` has the supplier's status by the second of the poke. The rest are fields of the try.
FOUND = {"answers": {1: 503, 3: 503, 5: 404, 7: 200}, "state": "success", "end": 8}
GAVE_UP = {"answers": {1: 404, 4: 503, 7: 404, 10: 404}, "state": "failed", "end": 11}
SENSORS = {"late": FOUND, "lost": GAVE_UP, "also_lost": GAVE_UP}


def judge_careful(stints=(), **changes):
    """Each file has a run of its own. `changes` are by file."""
    tries, calls = [], []
    for file, usual in SENSORS.items():
        fields = usual | changes.get(file, {})
        answers, method = fields.pop("answers"), fields.pop("method", "GET")
        tries.append(records.one_try(run_id=file, **fields))
        calls += [poke(file, *answer, run_id=file, method=method) for answer in answers.items()]
    calls.sort(key=lambda call: call.start)
    record = records.record(state="failed", tries=tries, calls=calls, stints=stints)
    return checks.judge_patient_and_punctual(record, "late", ["lost", "also_lost"])


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"lost": {"end": 1 + 8}, "also_lost": {"end": 1 + 15}},
        {"late": {"answers": {6: 404, 7: 200}}},
        {"late": {"answers": {7: 200, 7.1: 200}}},
    ],
    ids=["usual", "at the limits", "a second apart", "a download"],
)
def test_a_patient_and_punctual_sensor_passes(changes):
    assert "found the late file despite the errors" in judge_careful(**changes)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"stints": [records.stint("deferred")]}, "the sensor was deferred"),
        ({"late": {"answers": {}}}, "no task asked the supplier"),
        ({"lost": {"answers": {}}}, "no task asked the supplier"),
        ({"late": {"answers": {1: 405}, "method": "POST"}}, "with POST, which the supplier"),
        ({"late": {"answers": {1: 503}, "state": "failed"}}, "`failed`, and had not seen"),
        ({"late": {"answers": {1: 503}}}, "`success`, and had not seen"),
        (
            {"late": {"state": "running"}},
            "still waiting at the check's time limit, although it had",
        ),
        ({"late": {"state": "up_for_retry"}}, "waiting for a retry at the check's time limit"),
        ({"late": {"answers": {6.1: 404, 7: 200}}}, "with too little time between pokes"),
        ({"lost": {"state": "running", "end": None}}, "not stopped waiting after 15 seconds.\n"),
        ({"lost": {"end": 16.1}}, "not stopped waiting after 15 seconds.\n"),
        ({"lost": {"state": "up_for_retry"}}, "A try had failed, and Airflow retries it"),
        ({"lost": {"try_number": 2, "end": 20}}, "A try had failed, and Airflow retries it"),
        ({"lost": {"state": "skipped"}}, "never came ended as `skipped`"),
        ({"lost": {"end": 8.9}}, "stopped waiting too soon"),
        ({"also_lost": {"end": 8.9}}, "stopped waiting too soon"),
    ],
)
def test_each_fault_of_the_sensor_is_named(changes, words):
    with pytest.raises(NotYet, match=words):
        judge_careful(**changes)
