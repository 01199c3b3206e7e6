"""Lab 09's check understands the usual ways to report which products are low."""

import pytest

from support import checks_of

reported_low = checks_of("parsing").reported_low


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
    assert reported_low(xcoms, ["A", "B", "C"]) == {"B"}


@pytest.mark.parametrize("xcoms", [[335], [False] * 3, [True], [0, 1, 0]])
def test_other_values_report_no_product(xcoms):
    assert reported_low(xcoms, ["A", "B", "C"]) == set()
