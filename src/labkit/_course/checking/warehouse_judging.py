"""What the checks of the two warehouse labs share."""

from collections.abc import Sequence

from labkit._course.checking import judging
from labkit._course.checking.check_context import CheckContext
from labkit._course.verdict import NotYet
from labkit._evidence.record import Record

ETL_POOL = "warehouse_shop_etl"


def save_rival(context: CheckContext, dag_id: str, *, loads: int, priority: int = 1) -> str:
    """Save a DAG of finance's that has so many loads in the ETL pool. Returns its id."""
    source = f"""
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def {dag_id}():
    @task(pool="{ETL_POOL}", priority_weight={priority})
    def load(number):
        statement = f"MERGE INTO finance_{{number}}"
        HttpHook("POST", "warehouse").run("/statements", json={{"statement": statement}})

    load.expand(number=list(range({loads})))


{dag_id}()
"""
    return context.save_rival(dag_id, source)


def require_statements(record: Record, dag_id: str, statements: Sequence[str]) -> None:
    ran = [q for q in record.warehouse.queries if q.dag_id == dag_id and q.state == "success"]
    judging.require_each_once([query.statement for query in ran], statements, "statements")


def pools_of(record: Record, kind: str) -> set[str]:
    """The pools of the tasks that sent statements of that kind."""
    senders = {(q.dag_id, q.task_id) for q in record.warehouse.queries if q.kind == kind}
    return {each.pool for each in record.tries if (each.dag_id, each.task_id) in senders}


def require_etl_pool(record: Record, slots: int) -> None:
    """A load outside the pool can stay within the limit in one run, if few others run then."""
    if others := pools_of(record, "heavy") - {ETL_POOL}:
        names = " and ".join(f"`{name}`" for name in sorted(others))
        raise NotYet(
            seen=f"some loads ran in {names}, so they were not counted together with finance's.",
            wanted=f"every load is in `{ETL_POOL}`.",
        )
    judging.require_size(record, ETL_POOL, slots)


def require_done_by(record: Record, minute: float) -> None:
    judging.require_exact(record)
    if (last := record.warehouse.bill.minutes) > minute:
        raise NotYet(
            seen=f"the last statement ended at minute {last:g}.",
            wanted=f"everything is done within {minute:g} minutes.",
        )
