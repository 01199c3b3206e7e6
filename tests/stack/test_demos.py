"""Each what-if shows what its text says."""

import ast
import re

import pytest

from labkit._authoring import demo, execution
from labkit._course import manifest, notebooks
from support import ROOT

pytestmark = pytest.mark.slow


def outputs(notebook):
    return [output for cell in notebooks.code_cells(notebook) for output in cell.outputs]


@pytest.mark.parametrize(
    ("name", "swept", "measure", "expected"),
    [
        ("tour", "ACTIVE=1,3,32", "most calls at once", [1, 3, 8]),
        ("pools", "SLOTS=1,4,32", "API workers busy at the peak", [1, 4, 16]),
        # At 8, the waiting reports take every seat for half a minute between two waves of loads.
        ("queries", "LOAD_SLOTS=2,4,8", "loads done (min)", [80, 40, 40.5]),
        ("cost", "SLOTS=4,8,9", "peak (dollars an hour)", [24, 24, 48]),
        ("postgres", "SLOTS=8,20,32", "workers waiting in PgBouncer", [0, 0, 12]),
        ("rates", "SLOTS=1,5,12", "requests refused", [6, 6, 6]),
        ("sensors", "SENSORS=1,2,4", "uploads that started", [1, 0, 0]),
        ("expand", "OFFERS=1,2,4", "rows", [100, 200, 400]),
        ("guardrails", "CAP=1,100,10000", "DAGs stopped", [6, 3, 0]),
    ],
)
def test_a_sweep(stack, tmp_path, name, swept, measure, expected):
    executed = execution.execute(demo.sweep(manifest.find(ROOT, name), [], swept), stack, "sweep")

    printed = "".join(output.get("text", "") for output in outputs(executed))
    assert [ast.literal_eval(x)[measure] for x in re.findall(r"(?m)^{.*", printed)] == expected
    assert not [output for output in outputs(executed) if output.get("name") == "stderr"]
    assert "image/png" in outputs(executed)[-2].data
    page = demo.publish(executed, tmp_path / "demo.ipynb").read_text()
    assert "data:image/png;base64" in page
    assert not re.search(r"<script[^>]*src=|import\(", page)
