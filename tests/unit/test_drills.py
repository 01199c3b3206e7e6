"""The drills' files, their judges on records, and the learner's folder. None needs a stack."""

import ast
import json
import re
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime
from random import Random

import pytest

import drill_answers
import labkit
from drill_answers import DRILLS
from labkit._course import manifest, workbook
from labkit._course.drills import catalogue, choosing, folder, judging, texts
from labkit._course.drills.evidence import DagRun, Evidence, Task
from labkit._course.drills.variant import Variant
from labkit._course.verdict import NotYet
from labkit._resources.calls import Call
from labkit._stack.stack import Stack
from labkit._stack.workspace import Workspace
from support import ROOT, labctl

EACH = pytest.mark.parametrize("drill", DRILLS, ids=lambda drill: drill.name)
VARIANT = Variant(catalogue.find(ROOT, "kettle"), 1)
DAYS = VARIANT.days(2)


@EACH
def test_every_seed_gives_files_that_compile_and_a_whole_debrief(drill):
    for seed in range(10):
        variant = Variant(drill, seed)
        faulty = variant.files(drill.faults)
        debrief = texts.debrief(variant, seconds=61, solved=True, checks=1, hints=0)
        shown = [*faulty, *faulty.values(), debrief, *map(variant.fill, drill.hints)]
        assert re.findall(r"__[A-Z]+__", "".join(shown)) == []
        assert faulty != variant.files([])
        for answer in [{}, *drill_answers.table(drill)["answers"]]:
            for name, text in drill_answers.files(variant, answer).items():
                if name.endswith(".py"):
                    ast.parse(text)


@EACH
def test_a_seed_varies_the_incident_and_repeats_it(drill):
    variants = [Variant(drill, seed) for seed in range(200)]
    assert len({each.culprit for each in variants}) > 4
    assert len({sorted(each.feeds).index(each.culprit) for each in variants}) == 4
    assert len({each.limit for each in variants}) > 1
    assert Variant(drill, 3).files(drill.faults) == variants[3].files(drill.faults)


@EACH
def test_a_page_names_no_cause(drill):
    causes = r"pool|slot|sensor|trigger|schedul|queue|pars|import|interval|retr|map|timeout|__"
    assert not re.search(causes, f"{drill.name} {drill.title} {drill.page}", re.IGNORECASE)


def test_the_drills_have_three_levels_and_symptoms_with_several_causes():
    assert {drill.level for drill in DRILLS} == {1, 2, 3}
    assert all(len(drill.faults) == (2 if drill.level == 3 else 1) for drill in DRILLS)
    assert Counter(drill.page for drill in DRILLS).most_common(1)[0][1] > 2
    assert {n for d in DRILLS for n in d.labs} <= {lab.number for lab in manifest.entries(ROOT)}


def test_the_teaching_guide_has_each_drill_with_its_labs():
    guide = (ROOT / "docs" / "teaching.md").read_text()
    rows = [f"| `{d.name}` | {d.level} | {', '.join(d.labs)} |" for d in DRILLS]
    assert [row for row in rows if row not in guide] == []


def call(feed, path, start, status=200, run_id="night"):
    return Call(feed, run_id, "look_up", 0, 1, "GET", path, status, 1, start, start + 1, "live")


def good_nights():
    nights = [(feed, day) for feed in VARIANT.feeds for day in DAYS]
    paths = [(feed, day, path) for feed, day in nights for path in VARIANT.requests(feed, day)]
    ended = datetime.now(UTC)
    return Evidence(
        runs=[DagRun(feed, str(day), day, "success") for feed, day in nights],
        tasks=[Task(f, str(d), d, "look_up", "success", "api", 1, ended) for f, d in nights],
        rows=dict.fromkeys(nights, (24, 24)),
        calls=[call(f, path, n, run_id=str(day)) for n, (f, day, path) in enumerate(paths)],
        pools={"api": VARIANT.limit, "other": 1},
    )


def judge(seen):
    judging.limit_held(seen.calls, VARIANT)
    judging.pools_enforce_the_limit(seen, VARIANT, DAYS[-1])
    judging.service_is_restored(seen, VARIANT, DAYS)
    judging.work_is_done_once(seen, VARIANT, DAYS)


def last(items, **changes):
    return [*items[:-1], replace(items[-1], **changes)]


GOOD, FEED = good_nights(), VARIANT.feeds[-1]


@pytest.mark.parametrize(
    ("changes", "finding"),
    [
        ({"runs": GOOD.runs[:-1]}, f"{FEED} has no run for {DAYS[1]}"),
        ({"runs": last(GOOD.runs, state="failed")}, "has failed"),
        ({"runs": [*GOOD.runs, DagRun(FEED, "manual", None, "queued")]}, "`manual` of .* queued"),
        ({"rows": GOOD.rows | {(FEED, DAYS[0]): (24, 12)}}, "12 of the 24 payments"),
        ({"rows": GOOD.rows | {(FEED, DAYS[0]): (25, 24)}}, "25 rows for the 24 payments"),
        ({"calls": last(GOOD.calls, status=499)}, "no answer to `GET /stock/"),
        ({"calls": [*GOOD.calls, call(FEED, "/x", -5, 429)]}, "status 429"),
        ({"calls": [*GOOD.calls, *[call(FEED, "/x", 0)] * VARIANT.limit]}, "requests at once"),
        ({"tasks": last(GOOD.tasks, pool="other")}, "`other` with 1 slots"),
        ({"pools": {"api": -1}}, "with -1 slots"),
    ],
)
def test_each_reason_to_fail(changes, finding):
    judge(GOOD)
    with pytest.raises(NotYet, match=finding):
        judge(replace(GOOD, **changes))


def test_other_right_solutions_pass():
    judge(replace(GOOD, runs=[DagRun(FEED, "first attempt", DAYS[0], "failed"), *GOOD.runs]))
    wide = [replace(task, pool_slots=2) for task in GOOD.tasks]
    judge(replace(GOOD, tasks=wide, pools={"api": 2 * VARIANT.limit}))


def test_a_run_moves_when_a_task_does_and_not_when_a_sensor_pokes():
    def with_last(**changes):
        return replace(GOOD, tasks=last(GOOD.tasks, **changes))

    poking, resting = (with_last(is_sensor=True, state=s) for s in ("running", "up_for_reschedule"))
    assert poking.position() == resting.position() != with_last(is_sensor=True).position()
    assert with_last(state="queued").position() != with_last(state="running").position()
    assert with_last(state="running").is_working()
    assert not poking.is_working()


def finish(root, *numbers):
    for lab in (manifest.find(root, number) for number in numbers):
        for exercise in lab.core_exercises:
            workbook.progress(root).add_pass(lab, exercise)


def chosen(root):
    found = choosing.standings(root)
    return {choosing.choose(found, Random(seed)).name for seed in range(30)}


def test_the_choice_follows_the_finished_labs_and_the_solved_drills(checkout):
    (checkout / "workbook").mkdir()
    with pytest.raises(labkit.LabError, match="name it"):
        chosen(checkout)
    finish(checkout, "01", "07", "09")
    assert chosen(checkout) == {"kettle", "whisk"}
    for name in ("kettle", "whisk"):
        for seconds in (None, 300, 100):
            workbook.progress(checkout).add_drill_attempt(name, seconds)
    assert chosen(checkout) == {"skillet"}
    listed = json.loads(labctl(checkout, "drill", "list", "--json").stdout)
    assert listed["format"] == 1
    kettle = next(each for each in listed["drills"] if each["name"] == "kettle")
    assert (kettle["ready"], kettle["solved"], kettle["seconds"]) == (True, True, 300)


@pytest.fixture
def handed_out(checkout):
    stack = Stack(Workspace(checkout))
    assert folder.hand_out(stack, "kettle", VARIANT.files([])) is None
    return stack, folder.path(stack, "kettle")


def test_starting_again_keeps_all_that_the_learner_wrote(handed_out):
    stack, path = handed_out
    (path / "dags" / "copperpot.py").write_text("mine")
    (path / "notes.txt").write_text("notes")
    kept = folder.hand_out(stack, "kettle", VARIANT.files([]))
    assert (kept / "dags" / "copperpot.py").read_text() == "mine"
    assert (kept / "notes.txt").read_text() == "notes"
    assert not (path / "notes.txt").exists()
    assert (path / "dags" / "copperpot.py").read_text() == VARIANT.files([])["dags/copperpot.py"]


def test_files_saved_on_windows_or_in_jupyterlab_read_like_clean_ones(handed_out):
    _, path = handed_out
    clean = folder.read(path)
    for name, text in clean.items():
        (path / name).write_text(text, "utf-8-sig", newline="\r\n")
    (path / "dags" / ".ipynb_checkpoints").mkdir()
    (path / "dags" / ".ipynb_checkpoints" / "feed-checkpoint.py").write_text("old")
    assert folder.read(path) == clean


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("pools.json", "{}".encode("utf-16"), "not UTF-8"),
        ("settings.toml", "# x".encode("utf-16-le"), "not UTF-8"),
        ("dags/feed_tax copy.py", b"", "cannot be deployed"),
        ("dags/large.py", b"#" * 100_001, "larger than"),
    ],
    ids=["UTF-16", "UTF-16 with no mark", "space", "large"],
)
def test_a_file_that_cannot_be_shipped_is_named(handed_out, name, content, cause):
    _, path = handed_out
    (path / name).write_bytes(content)
    with pytest.raises(labkit.LabError, match=f"{name}.*{cause}"):
        folder.read(path)
