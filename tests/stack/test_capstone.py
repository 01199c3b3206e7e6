"""Each variant can be solved, and each of its faults alone fails the scorecard."""

import re

import pytest

import labkit
from answers import attempt
from labkit._course import incident_folder as incidents
from support import ROOT

pytestmark = [pytest.mark.slow(seconds=45), pytest.mark.usefixtures("stack")]

VARIANTS = {number: faults for number, (_, faults) in incidents.variants(ROOT).items()}


def missed(verdict):
    assert verdict.status == "not yet", verdict
    return re.findall(r"✗ ([\w ]+):", verdict.message)


@pytest.mark.parametrize(
    ("variant", "symptoms"),
    [
        (1, ["deadline", "dashboard"]),
        (2, ["spend", "429s", "work"]),
        (3, ["connections", "task rows", "work", "dashboard"]),
    ],
)
def test_a_variant_has_the_symptoms_of_its_page_and_can_be_solved(variant, symptoms):
    lab = labkit.start("capstone")
    incident = lab.incident(variant)
    assert lab.check("month_end").status == "not attempted"
    assert missed(lab.check("month_end", force=True)) == symptoms
    incident.solve()
    verdict = lab.check("month_end")
    assert verdict.status == "passed", verdict


@pytest.mark.parametrize(
    ("variant", "name"), [(n, name) for n, faults in VARIANTS.items() for name in faults]
)
def test_one_fault_left_in_fails(variant, name):
    verdict = attempt("capstone", "month_end", variant=variant, faults=[name])
    assert missed(verdict) == [VARIANTS[variant][name].misses]


def test_an_error_in_a_helper_names_the_helper_even_after_a_good_deployment():
    lab = labkit.start("capstone")
    incident = lab.incident(1)
    dashboard = incident.folder / "dags/dashboard.py"
    tiles = 'TILES = ["revenue", "returns", "stock"]'
    dashboard.write_text(dashboard.read_text().replace(tiles, "from common.tiles import TILES"))
    helper = incident.folder / "dags/common/tiles.py"
    helper.parent.mkdir()
    helper.write_text("TILES = ['revenue']")
    incident.deploy()
    helper.write_text("\nTILES = 1 / 0")
    with pytest.raises(
        labkit.DagImportError, match=r"(?s)line 2 of (dags/common/tiles.py).*Correct \1"
    ):
        incident.deploy()
    helper.unlink()
    with pytest.raises(labkit.DagImportError, match=r"No module named 'common\.tiles'"):
        incident.deploy()


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (("pools.json", '"slots": 5,', '"slots": 5'), "pools.json is not JSON.* line 8"),
        (("pools.json", '"slots": 5,', '"slots": "5",'), "not a size for a pool"),
        (("dags/ledgers.py", "COUNT = ", "COUNT = 1 / 0; "), r"line 8 of dags/ledgers.py"),
    ],
    ids=["no comma", "quoted size", "import error"],
)
def test_a_broken_file_is_named(edit, words):
    name, old, new = edit
    with pytest.raises(labkit.LabError, match=words):
        attempt("capstone", "month_end", variant=1, edits={name: [[old, new]]})
