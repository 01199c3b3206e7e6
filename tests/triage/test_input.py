"""The address, the sign-in and the options, as people paste them. And a sensor's log."""

from datetime import UTC, datetime

import pytest

from dag_triage import facts, sensor_log
from dag_triage.errors import TriageError
from dag_triage.model import Awaited, Worker
from dag_triage.sources.access import PASSWORD, SESSION, TOKEN, USERNAME, SignIn, address


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("https://example.com", "https://example.com/"),
        (" example.com/team/airflow/\r\n", "https://example.com/team/airflow/"),
        ("localhost:8080", "http://localhost:8080/"),
        ("[::1]:8080/home", "http://[::1]:8080/"),
        ("HTTPS://Example.com/d1234/api/v2/", "https://example.com/d1234/"),
        ("https://example.com/airflow/dags/load/grid?tab=logs#x", "https://example.com/airflow/"),
        ("https://example.com/homework", "https://example.com/homework/"),
    ],
)
def test_an_address_from_a_browser_or_a_shell(typed, meant):
    assert str(address(typed)) == meant


@pytest.mark.parametrize(
    "typed",
    [
        "",
        "ftp://example.com",
        "https://",
        "https://me:hunter2@example.com",
        "http://me:hunter2/x",
        "https://xn--/%0A",
    ],
)
def test_a_bad_address_is_refused_without_being_repeated(typed):
    with pytest.raises(TriageError) as error:
        address(typed)
    assert "hunter2" not in str(error.value)


def test_a_sign_in_from_a_file_or_a_header():
    assert SignIn.from_environment({TOKEN: "Bearer a.b-c_d=\r\n"}) == SignIn(token="a.b-c_d=")
    given = SignIn.from_environment({USERNAME: "me\r", PASSWORD: " hunter2 \r\n"})
    assert (given.username, given.password) == ("me", " hunter2 ")
    assert "hunter2" not in repr(given)


@pytest.mark.parametrize(
    ("environment", "words"),
    [
        ({TOKEN: '"hunter2"'}, "a quote"),
        ({SESSION: "hunter2; admin=1"}, "a space"),
        ({TOKEN: "hunter2\nX-Other: 1"}, "character"),
        ({TOKEN: "hunter2", USERNAME: "me"}, "both set"),
        ({PASSWORD: "hunter2"}, "Only one"),
    ],
)
def test_a_bad_sign_in_is_named_and_not_shown(environment, words):
    with pytest.raises(TriageError, match=words) as error:
        SignIn.from_environment(environment)
    assert "hunter2" not in str(error.value)


def test_facts_from_options():
    limits = {"max_active_tis_per_dag": ["team.load:group.copy = 2"]}
    given = facts.from_options(None, 64, ["default, reports=16"], limits)
    assert (given.executor, given.workers) == ("celery", [Worker({"default", "reports"}, 16)])
    assert given.task_limits == {("team.load", "group.copy", "max_active_tis_per_dag"): 2}


@pytest.mark.parametrize(
    ("executor", "workers", "limit"),
    [("local", ["a=1"], []), (None, ["a"], []), (None, ["=4"], []), (None, [], ["load.copy=2"])],
)
def test_a_bad_option_is_named(executor, workers, limit):
    with pytest.raises(TriageError, match=r"^--"):
        facts.from_options(executor, None, workers, {"max_active_tis_per_dag": limit})


FIRST, SECOND = (datetime(2026, 3, day, tzinfo=UTC) for day in (1, 2))


@pytest.mark.parametrize(
    ("poke", "expected"),
    [
        ("DAG 'a.b' on 2026-03-01T00:00:00+00:00", ("a.b", (), None, (FIRST,))),
        (
            "tasks ['x', 'y'] in dag a on 2026-03-01T01:00:00+01:00",
            ("a", ("x", "y"), None, (FIRST,)),
        ),
        (
            "task_group 'g' in dag 'a' on 2026-03-01T00:00:00+00:00,2026-03-02T00:00:00+00:00",
            ("a", (), "g", (FIRST, SECOND)),
        ),
    ],
)
def test_the_latest_poke_says_what_a_sensor_waits_for(poke, expected):
    log = (
        "[2026-03-01T00:00:00.000+0000] Poking for DAG 'old' on 2020-01-01T00:00:00+00:00 ... \n"
        f"[2026-03-02T00:00:00.000+0000] {{external_task.py:1}} INFO - Poking for {poke} ... \n"
        "Rescheduling task"
    )
    assert sensor_log.awaited(sensor_log.lines(log), Awaited(None)) == Awaited(*expected, SECOND)


def test_a_log_with_no_poke_adds_nothing():
    log = sensor_log.lines("Poking for DAG 'a' on 2026-99-99 ...")
    assert sensor_log.awaited(log, Awaited("a")) == Awaited("a")
