"""What is sent, what the board makes of it, and what people type. No server runs."""

import csv
import io
import json
from datetime import UTC, datetime, timedelta

import pytest

from labkit import LabError
from labkit._classroom import addresses, export, names, overview
from labkit._classroom.rates import TokenBucket
from labkit._classroom.report import Record, Report
from labkit._classroom.room import MAX_LEARNERS, Learner, Room, RoomFullError
from labkit._course import manifest, prompts, workbook
from support import ROOT

LABS = manifest.entries(ROOT)
POOLS = manifest.find(ROOT, "pools")
FIRST, NOW = POOLS.core_exercises[0], 1_800_000_000
ADDRESS = "http://192.0.2.7:18800/join/abcde-23456"


def person(name="Learner 1", *, number=1, idle=0, silent=0, **record):
    return Learner(
        number=number,
        name=name,
        record=Record.model_validate_json(json.dumps(record)),
        joined_at=0,
        progress_at=NOW - 60 * idle,
        contact_at=NOW - 60 * silent,
    )


def on_exercise(**work):
    return {"place": {"lab": "pools", "exercise": FIRST}, "exercises": {f"pools/{FIRST}": work}}


def on_drill(**work):
    return {"place": {"drill": "a_drill"}, "drills": {"a_drill": work}}


CORE_PASSED = {f"pools/{name}": {"passed": True} for name in POOLS.core_exercises}


@pytest.mark.parametrize(
    ("facts", "state", "reason"),
    [
        ({"idle": 60}, "Not started", ""),
        (on_exercise(attempts=2, hints=2) | {"idle": 9.9}, "Working", ""),
        (on_exercise(attempts=3), "Seems stuck", "3 attempts"),
        (on_exercise(hints=3), "Seems stuck", "3 hints"),
        (on_exercise(attempts=9, hints=3, passed=True), "Working", ""),
        ({"place": {"lab": "pools"}, "idle": 10}, "Seems stuck", "no progress"),
        ({"place": {"lab": "of_another_version"}, "idle": 1}, "Working", ""),
        ({"place": {"lab": "capstone"}, "idle": 19}, "Working", ""),
        (on_exercise() | {"exercises": CORE_PASSED, "idle": 60}, "Finished", "the core"),
        (on_drill() | {"idle": 19}, "Working", ""),
        (on_drill() | {"idle": 20}, "Seems stuck", "no progress"),
        (on_drill(attempts=5, passed=True) | {"idle": 60}, "Finished", "the drill"),
        (on_exercise(attempts=5) | {"silent": 2}, "No contact", "for 2 min"),
    ],
)
def test_the_rule_for_who_seems_stuck(facts, state, reason):
    [row] = overview.rows([person(**facts)], LABS, NOW)
    assert (row.state, row.reason) == (state, reason)


def test_those_who_seem_stuck_come_first_and_the_longest_wait_first_of_all():
    people = [
        person(number=1, idle=8, **on_exercise()),
        person(number=2, idle=1, **on_exercise(attempts=4)),
        person(number=3, idle=90),
        person(number=4, idle=30, **on_drill()),
    ]
    assert [row.number for row in overview.rows(people, LABS, NOW)] == [4, 2, 1, 3]


def report_of(root, later=0):
    now = datetime.now(UTC) + timedelta(seconds=later)
    return Report.of("Learner 1", workbook.progress(root).read(), now)


def test_a_report_follows_the_learner_and_leaves_out_what_a_run_gave(learner):
    progress = workbook.progress(learner)
    assert report_of(learner).seconds_since_progress is None
    progress.add_prediction(POOLS, "no_pool", 24)
    progress.add_result(POOLS, "no_pool", "an output", False)
    progress.add_attempt(POOLS, FIRST)
    progress.add_hints(POOLS, FIRST, 2)
    progress.add_visit(POOLS)  # the set-up cell, run again

    report = report_of(learner, later=600)
    assert report.record.model_dump(exclude_defaults=True) == {
        "predictions": {"pools/no_pool": 24},
        **on_exercise(attempts=1, hints=2),
    }
    assert "an output" not in report.model_dump_json()
    assert 600 <= report.seconds_since_progress < 660

    progress.add_prediction(POOLS, "with_a_pool", 4)
    assert report_of(learner).record.place.exercise == ""
    progress.add_drill_start("a_drill")
    progress.add_drill_attempt("a_drill", None)
    [row] = overview.rows([person(**report_of(learner).record.model_dump())], LABS, NOW)
    assert (row.lab, row.task, row.attempts) == ("Drill", "a_drill", 1)


def test_a_failed_check_a_hint_or_the_set_up_cell_again_is_no_progress(learner):
    (learner / "workbook").mkdir()
    latest = {"lab": "pools", "since": "2026-01-01T09:00:00+00:00"}
    (learner / workbook.PROGRESS).write_text(json.dumps({"format": 1, "latest": latest}))
    progress = workbook.progress(learner)
    progress.add_attempt(POOLS, FIRST)
    progress.add_hints(POOLS, FIRST, 1)
    progress.add_visit(POOLS)
    assert progress.read()["latest"]["since"] == latest["since"]
    progress.add_visit(LABS[0])
    assert report_of(learner).seconds_since_progress < 60


def test_the_progress_of_the_first_release_is_reported_and_kept_whole(learner):
    released = (ROOT / "tests" / "released" / workbook.PROGRESS).read_text()
    (learner / "workbook").mkdir()
    (learner / workbook.PROGRESS).write_text(released)
    passes = json.loads(released)["passed"]
    assert {k for k, v in report_of(learner).record.exercises.items() if v.passed} == set(passes)
    workbook.progress(learner).add_visit(POOLS)
    assert workbook.progress(learner).read()["passed"] == passes


def test_the_front_page_lists_only_the_solved_drills(learner):
    progress = workbook.progress(learner)
    progress.add_drill_attempt("first", None)
    assert "Drills solved" not in (learner / workbook.FRONT_PAGE).read_text()
    progress.add_drill_attempt("second", 300)
    assert "\nDrills solved: `second`.\n" in (learner / workbook.FRONT_PAGE).read_text()


def report(age=None, **record):
    fields = {"format": 1, "name": "Learner 1", "record": record, "seconds_since_progress": age}
    return Report.model_validate_json(json.dumps(fields))


def test_a_first_answer_and_a_pass_stay_whatever_comes_later(tmp_path):
    room = Room(tmp_path)
    room.receive("key", report(predictions={"a/b": 8}, **on_exercise(attempts=2, passed=True)), NOW)
    room.receive("key", report(predictions={"a/b": 4}, **on_exercise(attempts=1)), NOW)
    room.receive("key", report(), NOW)
    [learner] = Room(tmp_path).learners
    assert learner.record.predictions == {"a/b": 8}
    work = learner.record.exercises[f"pools/{FIRST}"]
    assert (work.attempts, work.passed) == (2, True)


def test_progress_is_dated_by_its_age_and_never_before_the_join(tmp_path):
    room = Room(tmp_path)
    room.receive("key", report(age=7 * 86400), NOW)
    assert room.learners[0].progress_at == NOW
    room.receive("key", report(age=300), NOW + 1000)
    assert room.learners[0].progress_at == NOW + 700


def test_a_full_class_refuses_only_a_new_learner(tmp_path):
    room = Room(tmp_path)
    for number in range(MAX_LEARNERS):
        room.receive(str(number), report(), NOW)
    room.receive("0", report(predictions={"a/b": 8}), NOW)
    with pytest.raises(RoomFullError):
        room.receive("one more", report(), NOW)


@pytest.mark.parametrize(
    ("content", "message"),
    [("{", "is damaged"), ('{"format": 1}', "is damaged"), ('{"format": 2}', "has format 2")],
)
@pytest.mark.parametrize("name", ["board.json", "learners/a.json"])
def test_a_file_that_cannot_be_read_is_named_and_left_alone(tmp_path, name, content, message):
    (tmp_path / "learners").mkdir()
    (tmp_path / name).write_text(content)
    with pytest.raises(LabError, match=f"{name} {message}"):
        Room(tmp_path)
    assert (tmp_path / name).read_text() == content


def test_a_bucket_allows_a_burst_and_then_its_rate():
    bucket = TokenBucket(per_second=2, burst=3)
    assert [bucket.allows(100) for _ in range(4)] == [True, True, True, False]
    assert [bucket.allows(101) for _ in range(3)] == [True, True, False]


def exported(*people):
    return list(csv.DictReader(io.StringIO(export.results(people, LABS).decode("utf-8-sig"))))


@pytest.mark.parametrize("name", ["=cmd|' /C x'!A0", "+1", "-2", "@a", "007", "3/4", '"=1"'])
def test_a_name_that_a_spreadsheet_would_convert_stays_text(name):
    assert exported(person(name))[0]["name"] == f"'{name}"


@pytest.mark.parametrize("name", ['Learner "1", row 2', "Élève 1", "学习者 1", "a;=1"])
def test_any_other_name_is_exported_as_it_is(name):
    assert exported(person(name))[0]["name"] == name


def test_the_export_has_a_row_for_each_answer_exercise_and_drill():
    name, prompt = next(iter(prompts.quiz(manifest.find(ROOT, "rates")).items()))
    record = on_drill(attempts=1, passed=True) | on_exercise(attempts=2, hints=1)
    record["predictions"] = {"pools/no_pool": -1, "pools/later": "=1+1"}
    record["quizzes"] = {f"rates/{name}": prompt.expected}
    rows = [list(row.values())[1:] for row in exported(person(**record), person(number=2))]
    assert rows == [
        ["1", "prediction", "pools", "later", "'=1+1", "unknown", "", ""],
        ["1", "prediction", "pools", "no_pool", "-1", "wrong", "", ""],
        ["1", "quiz", "rates", name, str(prompt.expected), "right", "", ""],
        ["1", "exercise", "pools", FIRST, "", "not yet", "2", "1"],
        ["1", "drill", "", "a_drill", "", "passed", "1", "0"],
        ["2", "joined", "", "", "", "", "", ""],
    ]


@pytest.mark.parametrize(
    ("typed", "name"),
    [("  Learner\t 1\r\n", "Learner 1"), ("E\u0301le\u0300ve", "Élève"), ("a\u200cb", "a\u200cb")],
)
def test_a_name_is_tidied(typed, name):
    assert names.read(typed) == name


@pytest.mark.parametrize("typed", ["", " ", "\u200b", "a" * 61, "a\x1b[2J", "a\u202eb", "a\udce9"])
def test_a_name_that_cannot_be_shown_is_refused(typed):
    with pytest.raises(LabError, match="The name"):
        names.read(typed)


@pytest.mark.parametrize(
    "pasted",
    [
        f" {ADDRESS}/ \r\n",
        f'"{ADDRESS}"',
        f"“{ADDRESS}”.",
        f"<{ADDRESS}>",
        f"\ufeff{ADDRESS}\u00a0",
        f"{ADDRESS}?from=chat#top",
        ADDRESS.upper(),
        ADDRESS.replace("-", ""),
    ],
)
def test_a_pasted_address_is_understood(pasted):
    assert str(addresses.read_join_address(pasted)) == ADDRESS


@pytest.mark.parametrize(
    ("pasted", "cause"),
    [
        ("", "does not begin with http"),
        (ADDRESS.removeprefix("http://"), "does not begin with http"),
        (ADDRESS[:-1], "code of 10 characters"),
        (ADDRESS.replace("/join", " /join"), "has a space"),
        (ADDRESS.replace("18800", "99999"), "no valid host and port"),
        (ADDRESS.replace("//", "//user:secret@"), "no valid host and port"),
        ("http://[::1/join/abcde-23456", "no valid host and port"),
        ("http://192.0.2.7:18800/private?token=1", "instructor's pages"),
        (ADDRESS * 100, "longer than 500"),
    ],
    ids=lambda value: value[:40],
)
def test_a_wrong_address_is_refused_with_its_cause(pasted, cause):
    with pytest.raises(LabError, match=cause):
        addresses.read_join_address(pasted)
