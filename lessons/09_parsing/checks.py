"""Lab 09's exercise. It is judged on who called the inventory API, and on what the run found."""

import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from random import Random

from labkit._course.checking import judging
from labkit._course.checking.check_context import CheckContext
from labkit._course.exercise import DagExercise
from labkit._course.verdict import NotYet
from labkit._evidence.record import Record

DAG_ID = "reorder"
#: Each product's stock minus the minimum. A comparison with any other number gives a wrong result.
_MARGINS = (-60, -1, 0, 60)
#: Section 4's DAG asks for this at every parse, and may still be in the folder.
_NOT_OURS = "/stock/RESERVE"
_WANTED = "no call when the file is parsed. Only a task that is running may call the API."
_RESULTS = """
    SELECT jsonb_agg(value ORDER BY map_index) AS results FROM xcom
    WHERE dag_id = %s AND run_id = %s GROUP BY task_id, key"""


def quiet_file(context: CheckContext) -> str:
    if context.is_down("dag-processor"):
        context.lab.services.configure({})
    context.stop_runs()
    before = len(context.lab.calls())
    context.dag_files.save_again(DAG_ID)
    calls = context.lab.calls().iloc[before:]
    judge_parse(zip(calls.service, calls.path, strict=True))
    margins = _products(context.random)
    record = context.run_to_success([DAG_ID], {"skus": list(margins)})
    # A DAG with no task succeeds, and has no try.
    rows = context.rows(_RESULTS, [DAG_ID, record.tries[0].run_id]) if record.tries else []
    return judge_quiet_file(record, margins, [results for (results,) in rows])


def judge_parse(calls: Iterable[tuple[str | None, str]]) -> None:
    """`calls` has the service and the path of each request that was made during one parse."""
    if any(service == "dag-processor" and path != _NOT_OURS for service, path in calls):
        raise NotYet(
            seen="the DAG processor called the API while it parsed the file.", wanted=_WANTED
        )


def judge_quiet_file(record: Record, margins: Mapping[str, int], xcoms: Sequence[object]) -> str:
    """`xcoms` has a list for each task and key, with the values in the order of the map index."""
    judging.require_work(record, DAG_ID, [f"/stock/{each}" for each in ["MINIMUM", *margins]])
    _require_results(record, margins, xcoms)
    return (
        f"Parsing the file made no call. The run made one call for the minimum and {len(margins)} "
        "for the products. It found the products that are below the minimum."
    )


def _stock(sku: str) -> int:
    """What the inventory API answers."""
    return zlib.crc32(sku.encode()) % 500


def _products(random: Random) -> dict[str, int]:
    """A product for each of the margins, in a random order."""
    skus = [f"CP-{number}" for number in random.sample(range(1000, 10_000), 9000)]
    by_margin = {_stock(sku) - _stock("MINIMUM"): sku for sku in skus}
    return {by_margin[margin]: margin for margin in random.sample(_MARGINS, len(_MARGINS))}


def _require_results(record: Record, margins: Mapping[str, int], xcoms: Sequence[object]) -> None:
    calls = sorted(record.calls, key=lambda call: (call.map_index or 0, call.start))
    skus = [call.file for call in calls if call.file in margins]
    low = {sku for sku, margin in margins.items() if margin < 0}
    if low not in [reported_low(results, skus) for results in xcoms]:
        raise NotYet(
            seen=f"{len(low)} of the {len(skus)} products were below the minimum, and one was "
            "equal to the minimum. No task returned that result.",
            wanted="`True` for each product whose stock is below the minimum that the run "
            "fetched, and `False` for the others.",
        )


def reported_low(results: object, skus: Sequence[str]) -> set[str]:
    """The products that one task's XComs report: by a flag for each, or by naming only those.

    Flags that come with no names are in the order of `skus`.
    """
    values = list(_leaves(results))
    flags = [value for value in values if isinstance(value, bool)]
    named = list(dict.fromkeys(str(value) for value in values if value in skus))
    if len(flags) != len(skus):
        return set(named)
    order = named if len(named) == len(skus) else skus
    return {sku for sku, flag in zip(order, flags, strict=True) if flag}


def _leaves(value: object) -> Iterator[object]:
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple):
        for each in value:
            yield from _leaves(each)
    else:
        yield value


EXERCISES = [
    DagExercise(
        name="quiet_file",
        dag_id=DAG_ID,
        procedure=quiet_file,
        minutes=7,
        hints=(
            "Which lines run when the file is imported? The body of a `@dag` function runs then. "
            "The body of a `@task` function does not.",
            "If you move the call into `check`, it happens once for each product. Put the call in "
            "its own task, and pass the result to `check`.",
            "Add a task `minimum()` that returns the number. Give `check` a second argument, and "
            "end with `check.partial(minimum=minimum()).expand(sku=products())`.",
        ),
        lesson="The call is now in a task, so it has a log, and can have retries and a pool. Also, "
        "all the tasks of a run now use the same minimum. Before, each task fetched its own.",
    )
]
