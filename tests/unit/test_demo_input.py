"""`demo`, up to the point where it needs a stack."""

import ast
import re

import pytest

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
