"""Each what-if shows what its text says. The figures are in the lab's answers.toml."""

import ast
import re

import pytest

import answers
from labkit._authoring import demo, execution
from labkit._course import manifest, notebooks
from support import ROOT

pytestmark = pytest.mark.slow(seconds=70)

SWEPT = [entry for entry in manifest.entries(ROOT) if entry.what_if.exists()]


def outputs(notebook):
    return [output for cell in notebooks.code_cells(notebook) for output in cell.outputs]


@pytest.mark.parametrize("entry", SWEPT, ids=lambda entry: entry.name)
def test_a_sweep(stack, tmp_path, entry):
    sweep = answers.table(entry)["sweep"]
    executed = execution.execute(demo.sweep(entry, [], sweep["values"]), stack, "sweep")

    printed = "".join(output.get("text", "") for output in outputs(executed))
    headlines = [ast.literal_eval(line) for line in re.findall(r"(?m)^{.*", printed)]
    assert [headline[sweep["measure"]] for headline in headlines] == sweep["expected"]
    assert not [output for output in outputs(executed) if output.get("name") == "stderr"]
    assert "image/png" in outputs(executed)[-2].data
    page = demo.publish(executed, tmp_path / "demo.ipynb").read_text()
    assert "data:image/png;base64" in page
    assert not re.search(r"<script[^>]*src=|import\(", page)
