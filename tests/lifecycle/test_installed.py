"""The course as a package: installed outside the checkout, and then used in a real browser."""

import os
import re
import subprocess
import sys

import pytest

from browsing import take_the_tour
from labkit._authoring.ui import chromium
from support import copy_checkout, project_files

# These tests share a long set-up, and are too long for the rotation.
pytestmark = pytest.mark.slow(seconds=600)

OURS = ("LABKIT_HOME", "LABKIT_STACK", "VIRTUAL_ENV")
UV = (sys.executable, "-m", "uv")


def run(*command, cwd, expect=0):
    env = {name: value for name, value in os.environ.items() if name not in OURS}
    finished = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert finished.returncode == expect, finished.stdout + finished.stderr
    return finished.stdout + finished.stderr


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    root = copy_checkout(tmp_path_factory.mktemp("source"))
    run("git", "init", cwd=root)
    run("git", "add", ".", cwd=root)
    run("git", "-c", "user.name=test", "-c", "user.email=", "commit", "-m", "test", cwd=root)
    (root / "workbook").mkdir()
    (root / "workbook" / "private.txt").write_text("must not be packed")
    return root


def install(source, way, folder):
    """Returns the installed labctl."""
    requirement = f"git+{source.as_uri()}"
    if way == "wheel":
        run(*UV, "build", "--out-dir", folder, cwd=source)
        [requirement] = folder.glob("*.whl")
    run(*UV, "venv", "--python", sys.executable, "env", cwd=folder)
    run(*UV, "pip", "install", "--python", "env", requirement, cwd=folder)
    return folder / "env" / "bin" / "labctl"


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_init_writes_the_files_of_a_clone_and_never_over_others(source, tmp_path, way):
    labctl, course = install(source, way, tmp_path), tmp_path / "my course"
    assert "labctl init DIR" in run(labctl, "progress", cwd=tmp_path, expect=1)

    run(labctl, "init", course.name, cwd=tmp_path)

    written = {str(path.relative_to(course)) for path in course.rglob("*") if path.is_file()}
    assert written - {"PKG-INFO"} == set(project_files())
    assert os.access(course / "labctl", os.X_OK)
    assert "is not empty" in run(labctl, "init", course.name, cwd=tmp_path, expect=1)


class Course:
    def __init__(self, labctl, root):
        self.root = root
        self.labctl = lambda *arguments: run(labctl, *arguments, cwd=root)


@pytest.fixture(scope="module")
def course(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    labctl = install(source, "wheel", folder)
    run(labctl, "init", "course", cwd=folder)
    yield (course := Course(labctl, folder / "course"))
    course.labctl("down", "--purge")


def test_a_learner_runs_the_tour_in_a_browser(course, request):
    printed = course.labctl("up", "--no-browser", "--runtime", request.config.option.runtime)
    with chromium() as browser:
        take_the_tour(browser, printed, "browser")


def test_a_demo_leaves_the_open_lab_alone_and_only_the_learners_pass_counts(course):
    python = course.root / ".venv" / "bin" / "python"
    course.labctl("up", "--no-browser")
    marker = "import labkit; labkit.start('tour').pools.set('my_own_pool', 3)"
    run(python, "-c", marker, cwd=course.root)

    printed = course.labctl("demo", "00", "-p", "ACTIVE", "5")

    [page] = course.root.glob("demos/*/00_tour.html")
    assert "Read a timeline" in printed
    assert "'most calls at once': 5" in page.with_suffix(".ipynb").read_text()
    look = (
        "from labkit._clients.clients import Clients; from labkit._stack.stack import Stack\n"
        "print(Clients(Stack.current()).metadata.rows('SELECT pool FROM slot_pool'))"
    )
    assert "my_own_pool" in run(python, "-c", look, cwd=course.root)
    assert "Next: lab 00" in course.labctl("progress")
    run(python, "-m", "papermill", "solutions/00_tour.ipynb", "/dev/null", cwd=course.root)
    assert "Next: lab 01" in course.labctl("progress")


def test_verify_works_there_and_on_two_stacks(course, request):
    course.labctl("down")
    runtime = request.config.option.runtime
    printed = course.labctl("verify", "01", "00", "--parallel", "--runtime", runtime)
    # The short lab began second, and ended first.
    assert re.search(r"00_tour +passed +\d+\s+01_pools +passed +\d+", printed)
    assert 'tests="2" failures="0"' in (course.root / "reports" / "junit.xml").read_text()
