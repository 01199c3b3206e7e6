"""The learner's copies, their progress and `reset`, as far as they go without a stack."""

import json
import shutil
import signal
import subprocess
import sys

import pytest

from labkit._course import manifest, workbook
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


def test_an_update_replaces_only_the_notebooks_that_were_never_saved(checkout, pools):
    tour = manifest.find(checkout, "tour")
    workbook.notebook(pools).write_text("my work")
    assert workbook.prepare(checkout) == []
    for lab in (tour, pools):
        lab.handout.write_text("a newer lab")

    assert workbook.prepare(checkout) == [pools]

    assert workbook.notebook(pools).read_text() == "my work"
    assert workbook.notebook(tour).read_text() == "a newer lab"


def test_work_on_the_current_lab_is_recognised_without_the_record(checkout, pools):
    worked = json.loads(pools.handout.read_text())
    next(c for c in worked["cells"] if "starter" in c["metadata"])["source"] = ["my answer"]
    workbook.notebook(pools).write_text(json.dumps(worked))
    (checkout / workbook.RECORD).unlink()
    assert workbook.prepare(checkout) == workbook.unrecorded(checkout) == []

    pools.handout.write_text("a newer lab")

    assert workbook.prepare(checkout) == [pools]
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
    for standing in workbook.standings(ROOT):
        assert standing.core
        assert {*standing.core, *standing.further} == set(exercises(standing.lab))


def test_what_is_next_follows_the_core_of_the_furthest_lab_begun(checkout, pools):
    assert "Next: lab 00" in front_page(checkout)
    workbook.record_pass(pools, "protect_the_api")
    assert "`stuck_stocktake`" in labctl(checkout, "progress").stdout
    workbook.record_pass(pools, "stuck_stocktake")
    assert "Next: lab 02" in front_page(checkout)
    assert "| 01 Pools | 2 of 2 ✓ | 0 of 1 |" in front_page(checkout)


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
workbook.record_pass(lab, "protect_the_api")
"""
    assert subprocess.run([sys.executable, "-B", "-c", writer]).returncode == -signal.SIGXFSZ
    assert record.read_text() == FORMAT_1
    workbook.record_pass(pools, "protect_the_api")
    assert len(json.loads(record.read_text())["passed"]) == 2
