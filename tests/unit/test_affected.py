"""Which labs `verify --changed` picks: the rules on paths, and then on real repositories."""

import os
import shutil
import subprocess

import pytest

from labkit import LabError
from labkit._authoring import affected
from labkit._course import manifest
from support import ROOT

#: Not in the order of their numbers, since course.toml gives the order.
STEMS = ["00_tour", "02_review", "01_pools"]
ENTRY = """
[[labs]]
number = "{}"
name = "{}"
title = ""
goal = ""
needs = ""
core_minutes = 1
further_minutes = 0
verify_seconds = 1
core_exercises = []
"""
MANIFEST = "".join(ENTRY.format(*stem.split("_")) for stem in STEMS)
EVERY_LESSON = {f"lessons/{stem}/lesson.py" for stem in STEMS}
REVIEW = "lessons/02_review/lesson.py"


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def stems(picked):
    return [lab.stem for lab in picked]


@pytest.fixture
def course(tmp_path):
    """Three labs. The review reads the starters of the tour, and uses dag-guardrails."""
    root = tmp_path / "course"
    write(root, {"course.toml": MANIFEST, ".gitignore": "/workbook/\n"})
    for stem in STEMS:
        write(root / "lessons" / stem, {"lesson.py": f"# %%\nprint({stem!r})\n", "checks.py": ""})
    write(root, {REVIEW: "# %%\nlab.guardrails.run('', files=lab.inherited(0))\n"})
    return root


# The rules


def pick(root, paths, entries=frozenset()):
    inputs = {lab: affected.inputs(lab) for lab in manifest.entries(root)}
    return affected.pick(paths, inputs, entries)


@pytest.mark.parametrize(
    ("path", "wanted"),
    [
        ("lessons/01_pools/lesson.py", ["01_pools"]),
        ("lessons/01_pools/checks.py", ["01_pools"]),
        ("lessons/01_pools/platform/notes.md", ["01_pools"]),
        ("lessons/01_pools/platform/what_if.py", ["01_pools"]),
        ("labs/01_pools.ipynb", ["01_pools"]),
        ("solutions/01_pools.ipynb", ["01_pools"]),
        ("lessons/00_tour/lesson.py", ["00_tour", "02_review"]),
        ("lessons/00_tour/checks.py", ["00_tour"]),
        ("solutions/00_tour.ipynb", ["00_tour"]),
        ("guardrails/src/dag_guardrails/_rules.py", ["02_review"]),
    ],
)
def test_a_file_picks_the_labs_that_read_it(course, path, wanted):
    assert stems(pick(course, [path])) == wanted


@pytest.mark.parametrize(
    "path",
    [
        "lessons/00_tour/answers.toml",
        "lessons/00_tour/test_judges.py",
        "lessons/00_tour/what_if.py",
        "docs/images/stack.svg",
        "README.md",
        "guardrails/README.md",
        "tests/unit/test_gate.py",
        "benchmarks/labs.py",
        "book/conf.py",
        "seat/Dockerfile",
        ".github/workflows/ci.yml",
    ],
)
def test_a_file_that_verify_does_not_read_picks_nothing(course, path):
    assert pick(course, [path]) == {}


@pytest.mark.parametrize(
    "path",
    [
        "src/labkit/_course/lab.py",
        "docker/airflow.cfg",
        "requirements.txt",
        "guardrails/pyproject.toml",
        "lessons/shared.py",
        "lessons/01_pools_old/what_if.py",
        "solutions/conftest.py",
        "labs/03_removed.ipynb",
        "src/docs/page.py",
        "bookkeeping.py",
    ],
)
def test_any_other_file_picks_every_lab(course, path):
    assert stems(pick(course, [path])) == STEMS


def test_labs_come_in_course_order_with_the_first_path_that_picked_them(course):
    picked = pick(course, ["src/a.py", "labs/01_pools.ipynb", "README.md", "src/b.py"])
    assert stems(picked) == STEMS
    assert list(picked.values()) == ["src/a.py", "src/a.py", "labs/01_pools.ipynb"]


@pytest.mark.parametrize(
    ("before", "wanted"),
    [
        (f"# A comment\n{MANIFEST}", []),
        ("".join(ENTRY.format(*stem.split("_")) for stem in sorted(STEMS)), []),
        (f"{MANIFEST}ranges = {{ SLOTS = [1, 2] }}", ["01_pools"]),
        (MANIFEST.replace(ENTRY.format("02", "review"), ""), ["02_review"]),
        (MANIFEST + ENTRY.format("03", "removed"), STEMS),
        (f"setting = 1\n{MANIFEST}", STEMS),
        (f"{MANIFEST}[[routes]]\nlabs = ['01']", []),
        ("", STEMS),
        ("labs = 1", STEMS),
        ("not TOML", STEMS),
    ],
    ids=[
        "comment",
        "order",
        "entry",
        "added",
        "removed",
        "setting",
        "route",
        "empty",
        "number",
        "damaged",
    ],
)
def test_the_manifest_picks_the_labs_whose_entries_changed(course, before, wanted):
    entries = affected.changed_entries(before, MANIFEST)
    assert stems(pick(course, ["course.toml"], entries)) == wanted


# What a lab reads


@pytest.mark.parametrize(
    ("code", "wanted"),
    [
        ("lab.inherited('pools')", {"lessons/01_pools/lesson.py"}),
        ("lab.inherited(0)\nlab.inherited(*range(1, 2))", EVERY_LESSON - {REVIEW}),
        ("lab.inherited(*earlier)", EVERY_LESSON),
        ("lab.inherited(*range(last))", EVERY_LESSON),
        ("lab.inherited(99)", EVERY_LESSON),
        ("read = lab.inherited", EVERY_LESSON),
        ("lab.guardrails.install({})", {affected.GUARDRAILS}),
        ("# %%dag report\nimport dag_guardrails", {affected.GUARDRAILS}),
        ("# lab.guardrails.run('', files=lab.inherited(0))", set()),
        ("# %time lab.inherited(0)", {affected.GUARDRAILS, *EVERY_LESSON}),
        ("def broken(", {affected.GUARDRAILS, *EVERY_LESSON}),
    ],
)
def test_inputs_come_from_the_code_of_the_lesson(course, code, wanted):
    write(course, {REVIEW: f"# %%\n{code}\n"})
    assert affected.inputs(manifest.find(course, "review")) == wanted


def test_inputs_come_from_the_checks_too(course):
    pools = manifest.find(course, "pools")
    pools.checks.write_text("context.lab.guardrails.run('')")
    assert affected.inputs(pools) == {affected.GUARDRAILS}


def test_a_lab_whose_lesson_is_missing_may_read_anything(course):
    (course / REVIEW).unlink()
    assert affected.inputs(manifest.find(course, "review")) == {affected.GUARDRAILS, *EVERY_LESSON}


def test_the_inputs_of_the_real_labs_can_be_read():
    inputs = {lab.name: affected.inputs(lab) for lab in manifest.entries(ROOT)}
    assert {affected.GUARDRAILS, "lessons/11_queued/lesson.py"} <= inputs["guardrails"]
    # No lab inherits from the tour, so only a lab that could not be read would list it.
    assert [name for name in inputs if "lessons/00_tour/lesson.py" in inputs[name]] == []
    assert inputs["pools"] == set()


# What has changed


@pytest.fixture
def git(course, monkeypatch):
    """Runs git in the course, which is a repository with one commit on `main`."""
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")

    def run(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        subprocess.run(["git", *identity, *arguments], cwd=course, check=True, capture_output=True)

    run("init", "--initial-branch=main")
    commit(run)
    return run


def commit(git):
    git("add", ".")
    git("commit", "--message", "A change")


def changed(root, ref="main"):
    return {lab.stem: reason for lab, reason in affected.labs(root, ref).items()}


def test_a_clean_clone_picks_nothing_whatever_git_ignores(course, git):
    write(course, {"workbook/01_pools.ipynb": "my work"})
    assert changed(course) == {}


@pytest.mark.parametrize("name", ["checks.py", "new/file.sql"])
@pytest.mark.parametrize("state", ["saved", "staged", "committed"])
def test_a_change_counts_however_far_it_has_gone(course, git, name, state):
    git("switch", "--create", "work")
    write(course, {f"lessons/01_pools/{name}": "changed = True"})
    if state == "staged":
        git("add", ".")
    if state == "committed":
        commit(git)
    assert changed(course) == {"01_pools": f"lessons/01_pools/{name}"}


def test_a_deleted_file_counts(course, git):
    (course / "lessons/01_pools/checks.py").unlink()
    assert changed(course) == {"01_pools": "lessons/01_pools/checks.py"}


def test_a_moved_file_counts_in_both_places(course, git):
    write(course, {"lessons/00_tour/orders.sql": "SELECT * FROM orders"})
    commit(git)
    git("mv", "lessons/00_tour/orders.sql", "lessons/01_pools")
    assert list(changed(course)) == ["00_tour", "01_pools"]


def test_later_work_on_the_other_branch_does_not_count(course, git):
    git("branch", "work")
    write(course, {"src/kit.py": "", "course.toml": MANIFEST.replace('goal = ""', 'goal = "New"')})
    commit(git)
    git("switch", "work")
    write(course, {"course.toml": f"{MANIFEST}further_exercises = ['one_more']"})
    assert changed(course) == {"01_pools": "course.toml"}


def test_a_commit_from_before_the_manifest_picks_every_lab(course, git):
    (course / "course.toml").unlink()
    commit(git)
    write(course, {"course.toml": MANIFEST})
    assert list(changed(course)) == STEMS


@pytest.mark.parametrize("staged", [False, True])
@pytest.mark.parametrize("name", ["a b", 'a"b', "größe", "a\nb", "a\tb", "-a", "a\udcffb"])
def test_an_odd_name_picks_only_its_lab_and_can_be_printed(course, git, name, staged):
    try:
        write(course, {f"lessons/01_pools/{name}": ""})
    except OSError:
        pytest.skip("This file system does not allow the name.")
    if staged:
        git("add", ".")
    [(stem, reason)] = changed(course).items()
    assert stem == "01_pools"
    assert reason.isprintable()


def test_a_tag_may_have_the_name_of_a_folder(course, git):
    git("tag", "--annotate", "--message", "A release", "lessons")
    write(course, {"labs/01_pools.ipynb": ""})
    assert list(changed(course, "lessons")) == ["01_pools"]


def test_a_second_working_tree_is_a_clone(course, git, tmp_path):
    git("worktree", "add", tmp_path / "second")
    write(tmp_path / "second", {"labs/01_pools.ipynb": ""})
    assert list(changed(tmp_path / "second")) == ["01_pools"]


@pytest.mark.parametrize("ref", ["mian", "", "course.toml", "main..HEAD", "main:lessons"])
def test_an_unknown_ref_is_refused(course, git, ref):
    with pytest.raises(LabError, match=r"no branch, tag or commit .*`git fetch`"):
        affected.labs(course, ref)


@pytest.mark.parametrize("ref", ["-", "--all"])
def test_a_ref_that_begins_with_a_dash_is_refused(course, git, ref):
    with pytest.raises(LabError, match=r"begins with a dash.*such as origin/main"):
        affected.labs(course, ref)


def test_a_ref_with_no_common_history_is_refused(course, git):
    git("checkout", "--orphan", "other")
    git("commit", "--message", "Another beginning")
    with pytest.raises(LabError, match=r"no commit in common.*--unshallow"):
        affected.labs(course, "main")


def test_without_git_the_fix_is_named(course, git, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(LabError, match=r"needs git.*Install git"):
        affected.labs(course, "main")


def test_a_folder_that_is_no_clone_is_refused(course):
    with pytest.raises(LabError, match=r"not a git clone.*name the labs"):
        affected.labs(course, "main")


@pytest.mark.parametrize("empty_git_folder", [False, True])
def test_a_repository_around_the_folder_does_not_answer_for_it(course, git, empty_git_folder):
    # Here the outer repository ignores the folder, and would report no change.
    inner = course / "workbook"
    shutil.copytree(course / "lessons", inner / "lessons")
    write(inner, {"course.toml": MANIFEST})
    if empty_git_folder:
        (inner / ".git").mkdir()
    with pytest.raises(LabError, match="not a git clone"):
        affected.labs(inner, "main")


def test_a_failure_of_git_is_not_taken_for_no_change(course, git):
    (course / ".git" / "index").write_text("damaged")
    with pytest.raises(LabError, match=r"(?s)`git diff` failed.*index"):
        affected.labs(course, "main")
