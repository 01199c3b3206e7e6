"""Lab 00's exercise."""

from collections.abc import Sequence

from labkit._course.checking import judging, shop_data
from labkit._course.checking.check_context import CheckContext
from labkit._course.exercise import DagExercise
from labkit._course.verdict import NotYet
from labkit._evidence.record import Record
from labkit._resources.inventory import load

PRODUCTS = 6


def all_at_once(context: CheckContext) -> str:
    skus = shop_data.skus(context.random, PRODUCTS)
    record = context.run_to_success(["opening_stock"], {"skus": skus})
    return judge_all_at_once(record, skus)


def judge_all_at_once(record: Record, skus: Sequence[str]) -> str:
    judging.require_work(record, "opening_stock", [f"/stock/{sku}" for sku in skus])
    if (peak := load.peak_calls(record.calls)) < PRODUCTS:
        judging.require_exact(record)
        raise NotYet(
            seen=f"at most {peak} of the {PRODUCTS} calls in flight at once.",
            wanted=f"all {PRODUCTS} calls in flight at once.",
        )
    return f"All {PRODUCTS} products were looked up once each, and all at the same time."


EXERCISES = [
    DagExercise(
        name="all_at_once",
        dag_id="opening_stock",
        procedure=all_at_once,
        hints=(
            "Airflow runs task instances in parallel, but a loop inside one task runs in order. "
            "You need one task instance for each product.",
            "The list is only known at run time, so one task has to return it, and another "
            "has to be mapped over the result.",
            'Have a task `products(params)` return `params["skus"]`. Make `look_up` take one '
            "`sku`, and end with `look_up.expand(sku=products())`.",
        ),
        lesson="This API can handle six calls at once. But the length of the list now decides "
        "the load, and the DAG does not state the API's limit. Lab 01 adds that limit.",
        minutes=5,
    )
]
