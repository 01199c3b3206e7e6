"""`verify` and `build`, as far as they go without a stack."""

from xml.etree import ElementTree

import nbformat
import pytest

from labkit import LabError
from labkit._authoring import build
from labkit._course import manifest, notebooks
from support import labctl


def edit(path, change):
    notebook = notebooks.read(path)
    for cell in notebooks.code_cells(notebook):
        change(cell)
    nbformat.write(notebook, path)


def replace(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("stripped", "message"),
    [
        ({"outputs": [], "execution_count": None}, "stripped"),
        ({"outputs": []}, "shows no verdict"),
    ],
)
def test_a_stripped_solution_fails_verification(checkout, stripped, message):
    edit(manifest.find(checkout, "pools").solution, lambda cell: cell.update(stripped))
    result = labctl(checkout, "verify", "01")
    assert result.returncode == 1
    assert message in result.stdout


@pytest.mark.parametrize("file", ["text", "solution", "handout"])
def test_a_stale_notebook_fails_verification(checkout, file):
    replace(getattr(manifest.find(checkout, "pools"), file), "Tuesday", "Monday")
    result = labctl(checkout, "verify", "pools")
    assert result.returncode == 1
    assert "is stale" in result.stdout
    assert "./labctl build 01" in result.stdout
    [case] = ElementTree.parse(checkout / "reports" / "junit.xml").iter("testcase")
    assert case.get("name") == "01_pools"
    assert "is stale" in case.findtext("failure")


def test_a_change_of_prose_rebuilds_without_a_run_and_keeps_the_outputs(checkout):
    tour, pools = manifest.entries(checkout)[:2]
    before, untouched = notebooks.read(pools.solution), tour.solution.stat().st_mtime_ns
    replace(pools.text, "Tuesday", "Monday")

    result = labctl(checkout, "build")

    assert "00_tour: unchanged without a run" in result.stdout
    assert "01_pools: rebuilt without a run" in result.stdout
    assert tour.solution.stat().st_mtime_ns == untouched
    assert "Monday" in pools.solution.read_text()
    assert "Monday" in pools.handout.read_text()
    assert notebooks.code_cells(notebooks.read(pools.solution)) == notebooks.code_cells(before)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("course.toml", 'name = "tour"', "", "missing 1 required key: 'name'"),
        ("course.toml", "core_minutes", "minutes", "unexpected key 'minutes'"),
        ("course.toml", 'name = "tour"', 'name = "trip"', "has no lessons/00_trip/lesson.py"),
        ("course.toml", '["all_at_once"]', '["together"]', "Make the two lists the same"),
        ("lessons/00_tour/lesson.py", ' passes="all_at_once"', "", 'one marked passes="all_at'),
        ("solutions/00_tour.ipynb", "Passed: all_at", "Not yet: all_at", "must show `Passed"),
    ],
)
def test_an_authors_mistake_is_named(checkout, file, old, new, message):
    replace(checkout / file, old, new)
    with pytest.raises(LabError, match=message):
        build.build(manifest.find(checkout, 0), lambda: pytest.fail("It ran."), rerun=False)


def test_a_check_reads_its_settings_from_the_lesson(checkout):
    lab = manifest.find(checkout, "scheduler")
    replace(lab.text, "SILENCE = 8", "SILENCE = 21")
    assert notebooks.constant(lab, "WATCHFUL")["scheduler.scheduler_health_check_threshold"] == 21
    with pytest.raises(LabError, match="assign it just once"):
        notebooks.constant(lab, "ABSENT")
