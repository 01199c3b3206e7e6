"""`demo`, up to the point where it needs a stack."""

import ast
import re

import pytest
from nbformat.v4 import new_output

import labkit
from labkit._authoring import demo
from labkit._course import manifest, notebooks
from support import ROOT, labctl

LABS = pytest.mark.parametrize("entry", manifest.entries(ROOT), ids=lambda entry: entry.stem)
POOLS = manifest.find(ROOT, "pools")


def text(notebook):
    return "\n".join(cell.source for cell in notebook.cells)


@LABS
def test_every_lab_has_parameters_whose_defaults_are_in_range(entry):
    known = demo.known_parameters(entry)
    assert known
    assert sorted(each.name for each in known) == sorted(entry.ranges)
    assert [each.read(str(each.default)) for each in known] == [each.default for each in known]
    assumed = {n for c in notebooks.source(entry).cells for n in c.metadata.get(demo.ASSUMES, ())}
    assert assumed <= set(entry.ranges)


@LABS
def test_no_cell_overwrites_a_parameter(entry):
    cells = notebooks.code_cells(demo.whole_lab(entry, []))[1:]
    trees = [ast.parse(cell.source) for cell in cells if not cell.source.startswith("%%dag")]
    names = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name)]
    assert not {name.id for name in names if isinstance(name.ctx, ast.Store)} & set(entry.ranges)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        (["-p", "SLOT", "4"], "no parameter 'SLOT'"),
        (["-p", "SLOTS", "-1"], "SLOTS cannot be '-1'"),
        (["--sweep", "SLOTS=1,99"], "SLOTS cannot be '99'"),
    ],
)
def test_a_bad_parameter_is_refused_before_anything_runs(checkout, typed, cause):
    result = labctl(checkout, "demo", "01", *typed)
    assert result.returncode == 1
    assert cause in result.stdout
    assert "SLOTS (1 to 32; default 8)" in result.stdout
    assert not (checkout / ".labkit").exists()


@pytest.mark.parametrize("value", ["", "2.5", "four", "1,2", "9" * 5000, "1; print(1)"])
def test_only_a_whole_number_is_a_value(value):
    with pytest.raises(labkit.LabError, match="SLOTS cannot be"):
        demo.whole_lab(POOLS, [("SLOTS", value)])


@pytest.mark.parametrize(
    ("swept", "cause"),
    [("SLOTS", "2 to 8 values"), ("SLOTS=4", "2 to 8 values"), ("LOOKUPS=1,2", "given twice")],
)
def test_a_malformed_sweep_is_refused(swept, cause):
    with pytest.raises(labkit.LabError, match=cause):
        demo.sweep(POOLS, [("LOOKUPS", "4")], swept)


def test_a_sweep_runs_each_value_once_however_it_is_typed():
    notebook = demo.sweep(POOLS, [], "slots = 1, 2,02")
    assert re.findall(r"## SLOTS = (.*)", text(notebook)) == ["1", "2"]


def test_prose_that_assumes_a_default_goes_only_when_that_changes():
    entry = manifest.find(ROOT, "airflow2")
    [prose] = [c.source for c in notebooks.source(entry).cells if demo.ASSUMES in c.metadata]
    assert prose in text(demo.whole_lab(entry, [("LIMIT", "2")]))
    assert prose not in text(demo.whole_lab(entry, [("LIMIT", "3")]))


def published(notebook, folder, *, failing=False):
    """As if each cell had printed its number."""
    for number, cell in enumerate(cells := notebooks.code_cells(notebook)):
        text = "the last output" if cell is cells[-1] else f"output {number}."
        cell.outputs = [new_output("stream", text=text)]
    if failing:
        cells[-1].outputs.append(new_output("error", ename="Stopped", evalue="", traceback=[]))
    return demo.publish(notebook, folder / "demo.ipynb").read_text().partition("<body")[2]


@pytest.mark.parametrize("swept", ["SLOTS=1,2", None])
def test_a_page_leads_with_its_result_and_the_notebook_keeps_its_order(tmp_path, swept):
    notebook = demo.sweep(POOLS, [], swept) if swept else demo.what_if(POOLS, [])
    order = text(notebook)
    page = published(notebook, tmp_path)
    parts = ["<h1", "the last output", "The peak load equals", "highlight", "output 0."]
    assert sorted(parts, key=page.index) == parts
    assert page.count("The peak load equals") == 1
    assert text(notebooks.read(tmp_path / "demo.ipynb")) == order


def test_a_page_that_stopped_early_keeps_its_order(tmp_path):
    page = published(demo.sweep(POOLS, [], "SLOTS=1,2"), tmp_path, failing=True)
    assert page.index("output 0.") < page.index("the last output")
