"""Lab 09's judges, on records."""

import pytest

import records
from labkit._course.verdict import NotYet
from support import checks_of

checks = checks_of("parsing")
MARGINS = {"A": 60, "B": -1, "C": 0, "D": -60}
FLAGS = [False, True, False, True]
#: What the task `minimum` returns. The judge sees that XCom too, and must not take it for a result.
MINIMUM = checks._stock("MINIMUM")


@pytest.mark.parametrize(
    "calls", [[], [("dag-processor", "/stock/RESERVE")], [(None, "/stock/MINIMUM")]]
)
def test_calls_that_the_file_did_not_make_are_allowed(calls):
    assert checks.judge_parse(calls) is None


def test_a_call_while_parsing_is_not_yet():
    calls = [("dag-processor", "/stock/RESERVE"), ("dag-processor", "/stock/MINIMUM")]
    with pytest.raises(NotYet, match="the DAG processor called the API while it parsed"):
        checks.judge_parse(calls)


def judge_reorder(skus="ABCD", minimum_calls=1, flags=FLAGS):
    """The mapped task asks for `skus` by its map index, and its last instance asks first."""
    minimum = records.call("/stock/MINIMUM", dag_id="reorder", task_id="minimum")
    products = [
        records.call(f"/stock/{sku}", dag_id="reorder", map_index=index, wave=9 - index)
        for index, sku in enumerate(skus)
    ]
    record = records.record(calls=[*[minimum] * minimum_calls, *reversed(products)])
    return checks.judge_quiet_file(record, MARGINS, [[list(skus)], [MINIMUM], flags])


@pytest.mark.parametrize("changes", [{}, {"skus": "BDAC", "flags": [True, True, False, False]}])
def test_one_call_each_and_the_right_flags_pass(changes):
    assert "one call for the minimum and 4 for the products. It found" in judge_reorder(**changes)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"minimum_calls": 0}, "4 of the 5 calls that this run asked for"),
        ({"minimum_calls": 4}, "5 of the 5 calls that this run asked for, and 3 that it did not"),
        ({"skus": "ABC"}, "4 of the 5 calls that this run asked for"),
        ({"flags": [False, True, True, True]}, "2 of the 4 products were below the minimum"),
        ({"flags": []}, "No task returned that result"),
    ],
)
def test_each_fault_of_the_run_is_named(changes, words):
    with pytest.raises(NotYet, match=words):
        judge_reorder(**changes)


@pytest.mark.parametrize(
    "xcoms",
    [
        [False, True, False],
        [[False, True, False]],
        [{"B": True, "A": False, "C": False}],
        [{"low": sku == "B", "sku": sku, "stock": 1} for sku in "CAB"],
        [{"__classname__": "builtins.tuple", "__data__": [sku, sku == "B"]} for sku in "BCA"],
        [["B"]],
        [None, "B", None],
    ],
)
def test_each_shape_reports_the_same_product(xcoms):
    assert checks.reported_low(xcoms, ["A", "B", "C"]) == {"B"}


@pytest.mark.parametrize("xcoms", [[MINIMUM], [False] * 3, [True], [0, 1, 0]])
def test_other_values_report_no_product(xcoms):
    assert checks.reported_low(xcoms, ["A", "B", "C"]) == set()
