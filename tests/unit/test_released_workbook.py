"""A workbook that the first release saved opens in today's course. See tests/released/README.md."""

import re
import shutil

import nbformat
import pytest

from labkit._course import manifest, notebooks, workbook
from labkit._course.incident_folder import IncidentFolder
from labkit._stack.stack import Stack
from labkit._stack.workspace import Workspace
from support import ROOT, labctl

SAVED = ROOT / "tests" / "released" / "workbook"
UNTOUCHED = ["14_guardrails.ipynb", "15_capstone.ipynb"]


@pytest.fixture
def outdated(checkout):
    """Puts the saved workbook in the checkout, and opens it as `labctl up` does."""
    shutil.copytree(SAVED, checkout / "workbook")
    return workbook.prepare(checkout).outdated


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_the_learners_work_is_intact_and_the_edited_lab_is_reported(checkout, outdated):
    assert [lab.name for lab in outdated] == ["tour"]
    assert workbook.unrecorded(checkout) == []
    saved, now = contents(SAVED), contents(checkout / "workbook")
    changed = {name for name in saved if now.get(name) != saved[name]}
    assert changed <= {*UNTOUCHED, ".handouts.json", "course.md"}
    assert b"My note" in now["00_tour.ipynb"]


def test_untouched_notebooks_are_updated_and_missing_ones_are_added(checkout, outdated):
    for name in UNTOUCHED:
        assert (checkout / "workbook" / name).read_bytes() != (SAVED / name).read_bytes()
    for lab in manifest.entries(checkout):
        if lab.name != "tour":
            assert workbook.notebook(lab).read_bytes() == lab.handout.read_bytes()


@pytest.mark.parametrize("with_the_record", [True, False])
def test_a_released_notebook_that_was_only_run_is_updated_and_kept(checkout, with_the_record):
    shutil.copytree(SAVED, checkout / "workbook")
    lab = manifest.find(checkout, "guardrails")
    ran = notebooks.read(workbook.notebook(lab))
    notebooks.code_cells(ran)[0].outputs = [nbformat.v4.new_output("stream", text="my output")]
    notebooks.write(ran, workbook.notebook(lab))
    if not with_the_record:
        (checkout / workbook.RECORD).unlink()

    kept = workbook.prepare(checkout).updated[lab]

    assert workbook.notebook(lab).read_bytes() == lab.handout.read_bytes()
    assert notebooks.read(kept / lab.handout.name) == ran


def test_passes_count(checkout, outdated):
    passed = {
        (standing.lab.name, exercise)
        for standing in workbook.progress(checkout).standings(checkout)
        for exercise, has_passed in (standing.core | standing.further).items()
        if has_passed
    }
    assert passed == {
        ("tour", "all_at_once"),
        ("pools", "protect_the_api"),
        ("pools", "name_every_pool"),
        ("capstone", "month_end"),
    }
    result = labctl(checkout, "progress", COLUMNS="120")
    assert result.returncode == 0, result.stdout
    assert re.search(r"01 Pools\W+1 of \d\W+1 of \d", result.stdout)
    assert re.search(r"15 Capstone.* 1 of 1 ✓", result.stdout)


def test_the_capstone_opens_with_the_learners_edits(checkout, outdated):
    folder = IncidentFolder.open(Stack(Workspace(checkout)), 1)
    saved = {name: data.decode() for name, data in contents(SAVED / "month_end_1").items()}
    assert folder.path == checkout / "workbook" / "month_end_1"
    assert folder.files() == saved
    assert "max_active_tasks=1" in folder.inherited()["dags/orders_etl.py"]
    assert "max_active_tasks=1" not in folder.files()["dags/orders_etl.py"]


def test_links_in_the_released_notebooks_lead_to_files_and_headings(checkout, outdated):
    cells = [cell for path in SAVED.glob("*.ipynb") for cell in notebooks.read(path).cells]
    prose = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    links = set(re.findall(r"\]\((?!https?:)([\w./-]+)(?:#([\w-]+))?\)", prose))
    assert len(links) == 4
    for target, fragment in links:
        file = checkout / "workbook" / target
        assert file.is_file(), f"Notebooks that learners have edited still link to {target}."
        if fragment:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert fragment in [heading.lower().replace(" ", "-") for heading in headings]
