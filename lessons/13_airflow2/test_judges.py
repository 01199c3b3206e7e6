"""Lab 13's judges, on records and on listings of Airflow's settings."""

import configparser

import pytest

import records
from labkit._course.verdict import Inconclusive, NotYet
from labkit._errors import LabError
from support import checks_of

checks = checks_of("airflow2")

SKUS = [f"CP-{number}" for number in range(8)]
LISTING = """\
[core]
parallelism = 48
max_active_tasks_per_dag = 8
load_examples = False

[dag_processor]
parsing_processes = 6
min_file_process_interval = 120
refresh_interval = 60.0

[scheduler]
task_instance_heartbeat_timeout = 900
"""


def run(at_once=4, skus=SKUS, released="settled", **fields):
    calls = [
        records.call(f"/stock/{sku}", dag_id="stock_sync", wave=1 + n // at_once, released=released)
        for n, sku in enumerate(skus)
    ]
    return records.record(calls=calls, **fields)


@pytest.mark.parametrize(
    ("pools", "ending"),
    [
        ({"default_pool": 128, "api_inventory_shared": 4}, "as they did on Airflow 2."),
        ({"default_pool": 4}, "Give the API its own pool."),
    ],
)
def test_four_calls_at_once_pass_with_a_warning_if_the_default_pool_limits_them(pools, ending):
    message = checks.judge_same_protection(run(pools=pools), SKUS)
    assert message.startswith("3 runs together made 4 calls at once")
    assert message.endswith(ending)


@pytest.mark.parametrize(
    ("record", "finding", "words"),
    [
        (run(state="failed"), NotYet, "the run failed"),
        (run(skus=SKUS[:-1]), NotYet, "7 of the 8 calls"),
        (run(at_once=5), NotYet, "kept 5 of the API workers busy"),
        (run(at_once=3), NotYet, "only 3 of the 4 API workers were in use"),
        (run(released="impatient"), Inconclusive, "The peak may be too low"),
    ],
)
def test_runs_that_do_not_pass_are_told_why(record, finding, words):
    with pytest.raises(finding, match=words):
        checks.judge_same_protection(record, SKUS)


def test_the_old_values_under_their_new_names_pass():
    assert checks.judge_same_settings(LISTING) == "Airflow 3.3 reads all 6 values."


@pytest.mark.parametrize(
    ("old", "new", "lost"),
    [
        ("= 48", "= 32", "the executor's slots"),
        ("= 8", "= 16", "the default of `max_active_tasks`"),
        ("= 6\n", "= 2\n", "how many files are parsed at once"),
        ("= 120", "= 30", "how often a file is parsed"),
        ("= 60.0", "= 60.5", "how often the folder is scanned"),
        ("[scheduler]", "[core]", "the timeout for a task's heartbeat"),
        ("[core]", "[api]", "the default of `max_active_tasks`; the executor's slots"),
    ],
)
def test_each_lost_value_is_named(old, new, lost):
    with pytest.raises(NotYet, match=rf"old file's value for: {lost}\.\n"):
        checks.judge_same_settings(LISTING.replace(old, new))


@pytest.mark.parametrize("kind", [LabError, configparser.Error])
def test_a_refused_file_is_told_the_last_line_of_the_error(kind):
    with pytest.raises(NotYet, match="file cannot be read: not a number\nWanted: an `airflow"):
        checks.judge_same_settings(kind("Traceback\n  not a number"))


def test_only_names_that_airflow_looks_up_are_passed_on():
    text = "[core]\nparallelism = 48\nPool = 1\nformat = %(a)s\n  b\n[Scheduler]\nx = 1\n"
    assert checks.settings_in(text) == {"core.parallelism": "48", "core.format": "%(a)s b"}
