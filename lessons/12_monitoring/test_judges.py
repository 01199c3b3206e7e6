"""Lab 12's judges, on tables such as Postgres and Prometheus return."""

import re
from decimal import Decimal

import pandas as pd
import pytest

from labkit._course.verdict import Inconclusive, NotYet
from labkit._errors import LabError
from support import checks_of

checks = checks_of("monitoring")

#: A pool's size, its occupied slots, and its utilisation to two places.
FIGURES = {
    "check_mixed": (7, 5, Decimal("0.71")),
    "check_empty": (10, 0, 0),
    "check_counts_deferred": (8, 2, Decimal("0.25")),
    "check_ignores_deferred": (20, 0, 0),
    "check_released": (6, 0, 0),
    "check_closed": (0, 0, None),
    "check_unlimited": (-1, 1, None),
    "default_pool": (128, 0, 0),
}
POOLS = pd.DataFrame(FIGURES.values(), list(FIGURES), ["slots", "occupied_slots", "_"])
TASKS = [("a", "scheduled", 1), ("a", "scheduled", 2), ("b", "running", 1)]
OVER, AT_THE_LIMIT, IN_ONE_POOL = checks.backlogs("warehouse_new")


def result(**changed):
    """What a right query gives, apart from these pools' `occupied` and `utilisation`."""
    rows = [(name, *changed.get(name, figures[1:])) for name, figures in FIGURES.items()]
    return pd.DataFrame(rows, columns=["pool", "occupied", "utilisation"])


def alerts(count):
    return pd.DataFrame({"value": [6.0] * count})


def test_the_tasks_must_reach_their_states_in_any_order():
    checks.judge_states(["running", "scheduled", "scheduled"], TASKS)
    with pytest.raises(Inconclusive, match="did not reach the states"):
        checks.judge_states(["running", "running", "scheduled"], TASKS)


@pytest.mark.parametrize("given", [result(), result().assign(slots=1)[::-1]])
def test_a_right_query_passes_in_any_order_and_with_more_columns(given):
    assert "agrees with the REST API on 7 kinds" in checks.judge_utilisation(given, POOLS)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (LabError("division by zero\nLINE 1"), "Seen: division by zero.\nWanted: the columns"),
        (result().drop(columns="occupied"), "no columns named `occupied`"),
        (result()[["pool", "pool", "occupied", "utilisation"]], "2 columns named `pool`"),
        (result(check_mixed=(5, "71%")), "is not a number"),
        (result().query("pool != 'check_empty'"), "0 rows for a pool that no task uses"),
        (result().query("pool != 'default_pool'"), "0 rows for the pool `default_pool`"),
        (pd.concat([result(), result()]), "2 rows for a pool with a running"),
        (result(check_mixed=(2, 0.29)), "`occupied` differs from the REST API's `occupied_slots`"),
        (result(check_empty=(None, 0)), "`occupied_slots` for a pool that no task uses"),
        (result(check_mixed=(5, 0.7)), "a wrong `utilisation` for a pool with a running"),
        (result(check_empty=(0, None)), "a wrong `utilisation` for a pool that no task uses"),
        (result(check_closed=(0, 0)), "a wrong `utilisation` for a closed pool"),
        (result(check_unlimited=(1, -1)), "a wrong `utilisation` for an unlimited pool"),
    ],
)
def test_a_wrong_query_is_told_why(given, words):
    with pytest.raises(NotYet, match=re.escape(words)):
        checks.judge_utilisation(given, POOLS)


@pytest.mark.parametrize("backlog", [OVER, AT_THE_LIMIT, IN_ONE_POOL])
def test_each_backlog_wants_one_alert_if_more_than_five_slots_wait(backlog):
    waiting = sum(
        slots
        for pool, state, slots in backlog.tasks
        if pool.startswith("warehouse_") and state == "scheduled"
    )
    assert backlog.description.startswith(f"a backlog of {waiting} slots")
    checks.judge_whole_warehouse(alerts(1 if waiting > 5 else 0), backlog)


@pytest.mark.parametrize(
    ("given", "backlog", "finding", "words"),
    [
        (None, OVER, Inconclusive, "did not reach Prometheus"),
        (LabError("parse error"), OVER, NotYet, "parse error\nWanted: an expression that is valid"),
        (alerts(0), OVER, NotYet, "0 alerts for a backlog of 6 slots in three"),
        (alerts(3), OVER, NotYet, "3 alerts for a backlog of 6 slots in three"),
        (alerts(1), AT_THE_LIMIT, NotYet, "1 alert for a backlog of 5 slots in three"),
        (alerts(0), IN_ONE_POOL, NotYet, "0 alerts for a backlog of 40 slots in a single"),
    ],
)
def test_an_expression_that_does_not_pass_is_told_why(given, backlog, finding, words):
    with pytest.raises(finding, match=words):
        checks.judge_whole_warehouse(given, backlog)


@pytest.mark.parametrize(
    ("slots", "shown"),
    [
        ({("scheduled", "a"): 3.0, ("running", "b"): 1.0}, True),
        ({("scheduled", "a"): 2.0, ("running", "b"): 1.0}, False),
        ({("scheduled", "a"): 3.0, ("running", "b"): 1.0, ("queued", "c"): 1.0}, False),
        ({}, False),
    ],
)
def test_prometheus_must_show_these_tasks_and_no_others(slots, shown):
    gauges = pd.DataFrame(
        {"metric": f"airflow_pool_{state}_slots", "pool": pool, "value": value}
        for (state, pool), value in slots.items()
    )
    assert checks.shows_exactly(gauges, TASKS) is shown
