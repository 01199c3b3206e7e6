"""Lab 18's judges, on what the nights of a check did."""

import pytest

from labkit._course.verdict import NotYet
from support import checks_of

checks = checks_of("dependencies")

RIGHT = {
    "load_succeeded": "published",
    "load_not_run": "waited",
    "load_failed": "failed",
    "extract_failed": "failed",
}
IDS = {name: f"{name}_00c0de" for name in checks.NIGHTS}
NIGHTS = {
    **dict.fromkeys(["good", "retry", "slow"], checks.Night("success", built=True, cleaned=True)),
    "fails": checks.Night("failed", built=False, cleaned=True),
    "late": checks.Night("running", built=False, cleaned=False),
    "queued": checks.Night("queued", built=False, cleaned=False),
}


def pages(*nights, delivered=True):
    return [checks.Page(f"{IDS[night]} is bad", delivered) for night in nights]


@pytest.mark.parametrize(
    ("state", "tasks", "published", "expected"),
    [
        ("running", [], True, "published"),
        ("queued", [], False, None),
        ("running", [("running", "Poking")], False, None),
        ("running", [("running", "Poking Poking")], False, "waited"),
        ("running", [("up_for_reschedule", "Poking")], False, "waited"),
        ("running", [("deferred", "")], False, None),
        ("running", [("deferred", "Sleeping for 1 seconds")], False, "waited"),
        ("failed", [("failed", "Poking")], False, "failed"),
        ("failed", [("failed", "Poking Poking")], False, "waited"),
        ("success", [], False, "green"),
    ],
)
def test_a_sensor_has_waited_only_when_a_whole_poke_did_not_end_it(
    state, tasks, published, expected
):
    assert checks.outcome(state, tasks, published=published) == expected


def test_a_sensor_that_follows_each_load_passes():
    assert "waited for the late one" in checks.judge_the_right_load(RIGHT)


@pytest.mark.parametrize(
    ("night", "outcome", "words"),
    [
        ("load_succeeded", "waited", "had succeeded, the sensor kept waiting"),
        ("load_not_run", "published", "had not run yet, the report was published"),
        ("load_not_run", "failed", "had not run yet, the report's run failed"),
        ("load_failed", "green", "succeeded with no report"),
        ("extract_failed", "waited", "`extract` had failed, the sensor kept waiting"),
    ],
)
def test_any_other_outcome_is_named(night, outcome, words):
    with pytest.raises(NotYet, match=words):
        checks.judge_the_right_load(RIGHT | {night: outcome})


def test_a_page_that_was_not_delivered_does_not_count():
    sent = pages("fails", "late", "queued") + pages("fails", delivered=False)
    assert checks.judge_pages("4 h 15 min", NIGHTS, IDS, sent) is None


@pytest.mark.parametrize(
    ("moment", "sent", "words"),
    [
        ("3 h 45 min", [], "every try, no page was delivered within 3 h 45 min.*`failed`"),
        ("3 h 45 min", pages("fails", "retry"), "needed a retry, 1 page was delivered"),
        ("3 h 45 min", pages("fails", "late"), "never came, 1 page was delivered"),
        ("4 h 15 min", pages("fails", "fails"), "every try, 2 pages were delivered"),
        ("4 h 15 min", pages("fails", "late"), "stayed `queued`, no page"),
        ("4 h 15 min", pages("fails") + pages("late", delivered=False), "already used"),
        ("a day", pages("fails", "late", "late"), "2 pages were delivered within a day"),
        ("a day", [checks.Page("Help", delivered=True)], "did not contain the id of a run"),
    ],
)
def test_a_wrong_number_of_pages_is_named(moment, sent, words):
    with pytest.raises(NotYet, match=words):
        checks.judge_pages(moment, NIGHTS, IDS, sent)


@pytest.mark.parametrize(
    ("night", "change", "words"),
    [
        ("retry", {"state": "failed"}, "`build` needed a retry, the run failed"),
        ("good", {"built": False}, "`build` did not get its prices"),
        ("fails", {"cleaned": False}, "`clean_up` did not do its work"),
    ],
)
def test_missing_work_is_named(night, change, words):
    ended = {name: NIGHTS[name] for name in ("good", "retry", "fails")}
    checks.judge_work(ended)
    with pytest.raises(NotYet, match=words):
        checks.judge_work(ended | {night: NIGHTS[night]._replace(**change)})
