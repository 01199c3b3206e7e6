"""Each lab's answers.toml is well formed, and still fits the lab's text. No row is run here."""

import json
from collections import Counter

import pytest

import answers
from labkit._authoring import demo
from labkit._course import manifest, notebooks
from labkit._course.exercise import DagExercise, Question, Repair
from support import ROOT

LABS = manifest.entries(ROOT)
each_lab = pytest.mark.parametrize("lab", LABS, ids=lambda lab: lab.number)
each_row = pytest.mark.parametrize("row", [r for lab in LABS for r in answers.rows(lab)], ids=str)


@each_lab
def test_a_table_names_only_the_exercises_of_its_lab(lab):
    assert set(answers.table(lab)) <= {*answers.LAB_KEYS, *lab.exercises}


@each_lab
def test_each_exercise_has_a_wrong_row_and_a_right_row(lab):
    found = {(row.exercise, row.keys.get("verdict")) for row in answers.rows(lab)}
    wanted = {(name, verdict) for name in lab.exercises for verdict in ("not yet", "passed")}
    assert not wanted - found, f"Add these rows to {lab.answers}."


@each_lab
def test_the_rows_of_an_exercise_have_different_names(lab):
    names = Counter(map(str, answers.rows(lab)))
    assert not [name for name, count in names.items() if count > 1]


@each_row
def test_a_row_is_well_formed(row):
    keys = row.keys
    assert set(keys) <= answers.VERDICT_KEYS | answers.ANSWER_KEYS[row.kind]
    assert keys["name"]
    assert keys["verdict"] in ("passed", "not yet", "inconclusive")
    assert keys["verdict"] == "passed" or row.phrases("says"), "Say why the answer does not pass."
    assert all(row.phrases("says") + row.phrases("never_says")), "A phrase is empty."
    assert keys.get("start_from", notebooks.STARTER) == notebooks.STARTER
    assert not {"start_from", "answer"} <= set(keys), "`answer` would hide the starter."
    for pool in row.pools().values():
        if isinstance(pool, dict):
            assert {"slots"} <= set(pool) <= {"slots", "include_deferred", "description"}
        else:
            assert isinstance(pool, int) or pool == answers.DELETED


@each_row
def test_the_answer_of_a_row_can_be_built(row):
    """Building it fails if an edit does not apply."""
    if row.kind is Question:
        starter = notebooks.assigned(row.lab, notebooks.STARTER, row.exercise)
        assert set(row.keys["answer"]) == set(starter)
        assert row.keys["answer"] != starter, "A check does not run the starter."
    elif row.kind is Repair:
        files = row.files()
        assert json.loads(files["pools.json"])
        assert all(compile(files[name], name, "exec") for name in files if name.endswith(".py"))
    elif row.kind is DagExercise:
        assert compile(row.text(), str(row), "exec")
    else:
        assert row.text().strip()


def test_edits_apply_in_order_to_every_place_and_one_that_does_not_apply_is_refused():
    def text(*edits):
        keys = {"answer": "a + a", "edits": edits}
        return answers.Row(LABS[0], LABS[0].exercises[0], keys).text()

    assert text(["a", "b"], ["+ b", "- c"]) == "b - c"
    with pytest.raises(AssertionError, match="There is no 'a'"):
        text(["a", "b"], ["a", "c"])


@each_lab
def test_a_lab_has_a_sweep_that_fits_its_what_if(lab):
    sweep = answers.table(lab).get("sweep")
    assert (sweep is not None) == lab.what_if.exists()
    if sweep is not None:
        assert set(sweep) == {"values", "measure", "expected"}
        assert sweep["measure"] in lab.what_if.read_text("utf-8")
        cells = notebooks.code_cells(demo.sweep(lab, [], sweep["values"]))
        assert sum(cell.source.startswith("headlines[") for cell in cells) == len(sweep["expected"])
