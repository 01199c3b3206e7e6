"""The checks of labs 09 and 12 on other right and wrong answers, and the rules on real metrics."""

import pytest

import labkit
from labkit._course import manifest, notebooks
from labkit._course.notebooks import ANSWER
from support import ROOT, attempt, define_lookups, eventually

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("stack")]

LAST_LINE = "check.partial(minimum=minimum()).expand(sku=products())"
ONE_LOOP = """@task
    def low(skus):
        least = in_stock("MINIMUM")
        return [sku for sku in set(skus) if in_stock(sku) < least]

    low(products())"""
COMPARED_LATER = """@task
    def compare(stock, minimum):
        return stock < minimum

    compare.partial(minimum=minimum()).expand(stock=task(in_stock).expand(sku=products()))"""
WRONG_RESULT = "No task returned that result"


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({"< minimum": "< 0"}, WRONG_RESULT),
        ({"< minimum": "< 300"}, WRONG_RESULT),
        ({"< minimum": "<= minimum"}, WRONG_RESULT),
        ({"return in_stock(sku)": "in_stock(sku)"}, WRONG_RESULT),
        ({"minimum=minimum()": "minimum=minimum.function()"}, "as it parsed the file"),
        ({LAST_LINE: ONE_LOOP}, "Passed"),
        ({LAST_LINE: COMPARED_LATER}, "Passed"),
        ({"return in_stock(sku)": "return sku, in_stock(sku)"}, "Passed"),
    ],
    ids=["zero", "constant", "at_most", "no_result", "at_parse", "loop", "later", "tuple"],
)
def test_quiet_file(edits, expected):
    assert expected in repr(attempt("quiet_file", edits, {}, ANSWER))


def test_quiet_file_keeps_the_constants_of_using(stack):
    edits = {'["CP-1001", "CP-1002"]': "SKUS"}
    verdict = attempt("quiet_file", edits, {}, using={"SKUS": ["CP-1001"]})
    assert verdict.status == "passed", verdict


@pytest.fixture(scope="class")
def monitoring(stack):
    """One session for a whole table, since Celery and Prometheus are slow to start."""
    return labkit.start("monitoring")


def slots(state, pools="warehouse_.*"):
    return f'airflow_pool_{state}_slots{{pool=~"{pools}"}}'


def pool_query(taken, more=""):
    return f"""
        WITH used AS (
            SELECT pool, slots, (
                SELECT coalesce(sum(pool_slots), 0) FROM task_instance t
                WHERE t.pool = p.pool AND ({taken} OR state = 'deferred' AND include_deferred)
            ) AS occupied FROM slot_pool p
        )
        SELECT *, occupied::numeric / nullif(greatest(slots, 0), 0) AS utilisation{more}
        FROM used"""


WAITING, TAKEN = slots("scheduled"), "state IN ('running', 'queued')"
ALERTS = {
    "only_etl": (f"sum({slots('scheduled', 'warehouse_.*_etl')}) > 5", "0 alerts when 6"),
    "known_ends": (
        f"sum({slots('scheduled', 'warehouse_.*(etl|reports)')}) > 5",
        "0 alerts when 6",
    ),
    "less_open": (f"sum({WAITING}) - sum({slots('open')}) > 5", "0 alerts when 6"),
    "queued": (f"sum({WAITING} + {slots('queued')}) > 5", "1 alerts when 5"),
    "running": (f"sum({WAITING} + {slots('running')}) > 5", "1 alerts when 5"),
    "deferred": (f"sum({WAITING} + {slots('deferred')}) > 5", "1 alerts when 5"),
    "counts_pools": (f"count({WAITING} > 0) > 2", "1 alerts when 5"),
    "not_api": ('sum(airflow_pool_scheduled_slots{pool!~"api_.*"}) > 5', "1 alerts when 5"),
    "exactly": (f"sum({WAITING}) == 6", "0 alerts when 40"),
    "each_too": (f"{WAITING} > 5 or sum({WAITING}) > 5", "2 alerts when 40"),
    "right": (f"5 < sum without (pool) (\n{slots('scheduled', '^warehouse_.+')}\n)", "Passed"),
}
QUERIES = {
    "retry": (pool_query(f"{TAKEN} OR state = 'up_for_retry'"), "tried again"),
    "reschedule": (pool_query(f"{TAKEN} OR state = 'up_for_reschedule'"), "tried again"),
    "not_waiting": (pool_query("state NOT IN ('scheduled', 'deferred', 'failed')"), "are done"),
    "no_default": (pool_query(TAKEN) + " WHERE pool <> 'default_pool'", "`default_pool`"),
    "two_columns": (pool_query(TAKEN, ", pool"), "2 of them called `pool`"),
    "right": (pool_query(TAKEN) + " WHERE pool LIKE '%' ORDER BY utilisation DESC;", "Passed"),
}


class TestLab12:
    @pytest.mark.parametrize(("answer", "expected"), ALERTS.values(), ids=ALERTS)
    def test_whole_warehouse(self, monitoring, answer, expected):
        assert expected in repr(monitoring.check("whole_warehouse", answer=answer))

    @pytest.mark.parametrize(("answer", "expected"), QUERIES.values(), ids=QUERIES)
    def test_utilisation(self, monitoring, answer, expected):
        assert expected in repr(monitoring.check("utilisation", answer=answer))


def test_executor_full_fires_with_two_executors_and_a_dot_in_the_pools_name():
    lab = labkit.start("monitoring")
    executors = {"core.executor": "LocalExecutor,CeleryExecutor", "core.parallelism": 2}
    usual = notebooks.constant(manifest.find(ROOT, "monitoring"), "MONITORED")
    lab.services.configure(usual | {"scheduler": usual["scheduler"] | executors})
    lab.prometheus.load_rules(lab.prometheus.file("alerts.yml"), speed=60)
    lab.pools.set("api.inventory", 8)
    define_lookups(lab, 3, 'pool="api.inventory", executor="CeleryExecutor"')
    run = lab.trigger("lookups")
    eventually(lambda: lab.prometheus.alerts()["ExecutorFull"] == "firing")
    open_slots = lab.prometheus.query("airflow_executor_open_slots").set_index("executor").value
    assert open_slots.to_dict() == {"CeleryExecutor": 0, "LocalExecutor": 2}
    assert list(lab.prometheus.query("airflow_pool_scheduled_slots > 0").pool) == ["api__inventory"]
    run.stop()
