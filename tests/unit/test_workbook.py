"""The learner's copies, their progress and `reset`, as far as they go without a stack."""

import json
import shutil
import signal
import subprocess
import sys

import nbformat
import pytest

from labkit._course import manifest, notebooks, workbook
from labkit._course.lessons import exercises
from support import ROOT, labctl

#: As the first release writes it.
FORMAT_1 = '{"passed": {"tour/all_at_once": "2026-12-26T09:00:00+00:00"}, "format": 1}'


@pytest.fixture
def pools(checkout):
    workbook.prepare(checkout)
    return manifest.find(checkout, "pools")


def front_page(root):
    return (root / "workbook" / "course.md").read_text()


def test_missing_labs_are_added_and_the_front_page_leads_to_the_copies(checkout, pools):
    workbook.notebook(pools).unlink()
    workbook.prepare(checkout)
    assert workbook.notebook(pools).read_bytes() == pools.handout.read_bytes()
    assert "](01_pools.ipynb)" in front_page(checkout)
    assert "](../docs/symptoms.md)" in front_page(checkout)


def test_an_update_replaces_an_unopened_notebook_and_no_other_file(checkout, pools):
    tour = manifest.find(checkout, "tour")
    workbook.notebook(pools).write_text("my work")
    assert workbook.prepare(checkout).outdated == []
    for lab in (tour, pools):
        lab.handout.write_text("a newer lab")

    assert workbook.prepare(checkout).outdated == [pools]

    assert workbook.notebook(pools).read_text() == "my work"
    assert workbook.notebook(tour).read_text() == "a newer lab"


def run_and_save(lab):
    """What JupyterLab leaves after Shift+Enter through every cell."""
    copy = notebooks.read(workbook.notebook(lab))
    for number, cell in enumerate(notebooks.code_cells(copy), 1):
        cell.execution_count, cell.metadata.scrolled = number, True
        cell.outputs = [nbformat.v4.new_output("stream", text="my output")]
    copy.cells.append(nbformat.v4.new_code_cell(""))
    copy.metadata.language_info.version = "3.12.1"
    notebooks.write(copy, workbook.notebook(lab))
    return copy


def release(lab, text):
    handout = notebooks.read(lab.handout)
    handout.cells[0].source += text
    notebooks.write(handout, lab.handout)


def test_a_notebook_that_was_only_run_is_left_until_there_is_an_update_and_then_kept(pools):
    run_and_save(pools)
    saved = workbook.notebook(pools).read_bytes()
    assert workbook.prepare(pools.root) == workbook.Changes()
    assert workbook.notebook(pools).read_bytes() == saved

    release(pools, "A correction.")
    changes = workbook.prepare(pools.root)

    assert workbook.notebook(pools).read_bytes() == pools.handout.read_bytes()
    assert (changes.updated[pools] / pools.handout.name).read_bytes() == saved
    assert "Newer labs" not in front_page(pools.root)
    # A tab that was open saves the old version again.
    workbook.notebook(pools).write_bytes(saved)
    assert list(workbook.prepare(pools.root).updated) == [pools]


@pytest.mark.parametrize(
    "edit",
    [
        lambda cells: cells[1].update(source=cells[1].source + "\n# my note"),
        lambda cells: cells[-1].update(source="my_own = 1"),
        lambda cells: cells.pop(2),
        lambda cells: cells.insert(0, cells.pop(2)),
    ],
    ids=["changed", "added", "deleted", "moved"],
)
def test_an_edited_notebook_stays_and_the_front_page_says_how_to_get_the_newer_one(pools, edit):
    copy = run_and_save(pools)
    edit(copy.cells)
    notebooks.write(copy, workbook.notebook(pools))
    workbook.prepare(pools.root)
    assert not workbook.is_outdated(pools)

    release(pools, "A correction.")

    assert workbook.is_outdated(pools)
    assert workbook.prepare(pools.root) == workbook.Changes(outdated=[pools])
    assert notebooks.read(workbook.notebook(pools)) == copy
    assert "**01 Pools:** `./labctl reset 01`" in front_page(pools.root)
    workbook.reset(pools)
    assert not workbook.is_outdated(pools)
    assert "Newer labs" not in front_page(pools.root)


def test_work_on_the_current_lab_is_recognised_without_the_record(checkout, pools):
    worked = json.loads(pools.handout.read_text())
    next(c for c in worked["cells"] if "starter" in c["metadata"])["source"] = ["my answer"]
    workbook.notebook(pools).write_text(json.dumps(worked))
    (checkout / workbook.RECORD).unlink()
    assert workbook.prepare(checkout).outdated == workbook.unrecorded(checkout) == []

    pools.handout.write_text("a newer lab")

    assert workbook.prepare(checkout).outdated == [pools]
    assert "my answer" in workbook.notebook(pools).read_text()


@pytest.mark.parametrize("old", ['{"cells": []}', "[]", "not a notebook"])
def test_an_old_copy_without_the_record_is_named_until_it_is_reset(checkout, pools, old):
    workbook.notebook(pools).write_text(old)
    (checkout / workbook.RECORD).unlink()
    for _ in range(2):
        workbook.prepare(checkout)
        assert workbook.unrecorded(checkout) == [pools]
    assert workbook.notebook(pools).read_text() == old
    workbook.reset(pools)
    assert workbook.unrecorded(checkout) == []


@pytest.mark.parametrize("clean", [["-fdx"], ["-fdX"], ["-fdx", "workbook"]])
def test_git_clean_leaves_the_workbook(checkout, pools, git_status, clean):
    git = ["git", "-C", checkout, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    # As a copying tool may leave it, without its empty folders.
    shutil.rmtree(checkout / "workbook" / ".git" / "objects")
    workbook.prepare(checkout)
    workbook.notebook(pools).write_text("my work")
    for step in (["init"], ["add", "."], ["commit", "--message", "Clone"], ["clean", *clean]):
        subprocess.run([*git, *step], check=True, capture_output=True)
    assert workbook.notebook(pools).read_text() == "my work"
    assert git_status(checkout) == ""
    assert "?? 01_pools.ipynb" in git_status(checkout / "workbook")


def test_a_learners_own_repository_is_left_as_it_is(checkout, pools):
    head = checkout / "workbook" / ".git" / "HEAD"
    head.write_text("ref: refs/heads/mine\n")
    workbook.prepare(checkout)
    assert head.read_text() == "ref: refs/heads/mine\n"


def test_each_reset_keeps_the_work_that_it_replaces(checkout, pools):
    for work in ("first", "second"):
        workbook.notebook(pools).write_text(work)
        result = labctl(checkout, "reset", "1")
        assert "workbook/kept/01_pools_" in result.stdout
    assert workbook.notebook(pools).read_bytes() == pools.handout.read_bytes()
    assert {path.read_text() for path in checkout.glob("workbook/kept/*/*")} == {"first", "second"}


def test_only_the_capstones_reset_sets_its_folder_aside(checkout, pools):
    folder = checkout / "workbook" / "month_end_2"
    folder.mkdir()
    (folder / "pools.json").write_text("my repair")
    workbook.reset(pools)
    assert folder.exists()
    kept = workbook.reset(manifest.find(checkout, "capstone"))
    assert not folder.exists()
    assert (kept / "month_end_2" / "pools.json").read_text() == "my repair"


def test_progress_counts_every_exercise():
    for standing in workbook.progress(ROOT).standings(ROOT):
        assert standing.core
        assert {*standing.core, *standing.further} == set(exercises(standing.lab))


def test_what_is_next_follows_the_core_of_the_furthest_lab_begun(checkout, pools):
    assert "Next: lab 00" in front_page(checkout)
    workbook.progress(checkout).add_pass(pools, "protect_the_api")
    assert "`stuck_stocktake`" in labctl(checkout, "progress").stdout
    workbook.progress(checkout).add_pass(pools, "stuck_stocktake")
    assert "Next: lab 02" in front_page(checkout)
    assert "| 01 Pools | 2 of 2 ✓ | 0 of 2 |" in front_page(checkout)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_format_1_opens(checkout, pools, encoding):
    (checkout / "workbook" / "progress.json").write_text(FORMAT_1, encoding)
    assert "Next: lab 01" in labctl(checkout, "progress").stdout


@pytest.mark.parametrize(
    ("text", "cause"),
    [("{", "is damaged"), ('{"format": 1, "passed": 3}', "is damaged"), ('{"format": 2}', "pull")],
)
def test_an_unreadable_record_is_named_and_kept(checkout, pools, text, cause):
    record = checkout / "workbook" / "progress.json"
    record.write_text(text)
    result = labctl(checkout, "progress")
    workbook.prepare(checkout)
    assert result.returncode == 1
    assert cause in result.stdout
    assert cause in front_page(checkout)
    assert record.read_text() == text


def test_the_record_survives_a_kill_during_a_write(checkout, pools):
    record = checkout / "workbook" / "progress.json"
    record.write_text(FORMAT_1)
    # The limit on a file's size kills the writer in mid-write, which a timed kill seldom would.
    writer = f"""
import pathlib, resource, signal
from labkit._course import manifest
from labkit._course import workbook
lab = manifest.find(pathlib.Path({str(checkout)!r}), "pools")
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20))
workbook.progress(lab.root).add_pass(lab, "protect_the_api")
"""
    assert subprocess.run([sys.executable, "-B", "-c", writer]).returncode == -signal.SIGXFSZ
    assert record.read_text() == FORMAT_1
    workbook.progress(checkout).add_pass(pools, "protect_the_api")
    assert len(json.loads(record.read_text())["passed"]) == 2
