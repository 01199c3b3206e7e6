"""Each row of each lab's answers.toml gets its verdict. `labctl verify` covers stored answers."""

import pytest

import answers
import labkit
from labkit._course import manifest
from labkit._course.exercise import Question, TextExercise
from support import ROOT


def cases():
    for lab in manifest.entries(ROOT):
        seconds = answers.table(lab).get("seconds")
        slow = pytest.mark.slow(seconds=seconds) if seconds else pytest.mark.slow
        for row in answers.rows(lab):
            yield pytest.param(row, id=str(row), marks=slow)


@pytest.fixture(scope="module")
def left_open(stack):
    """The session that the previous row left for the next row of its exercise, if it left one.

    pytest discards this when a test of another file runs in between. So keep one test in this file.
    """
    return {}


@pytest.mark.parametrize("row", list(cases()))
def test_answer(left_open, row):
    exercise = row.lab, row.exercise
    session = left_open.get(exercise)
    left_open.clear()
    session = session or labkit.start(row.lab.name)

    verdict = answers.check(session, row)

    assert verdict.status == row.keys["verdict"], verdict
    for phrase in row.phrases("says"):
        assert phrase in verdict.message, verdict
    for phrase in row.phrases("never_says"):
        assert phrase not in verdict.message, verdict
    # These answers are only arguments of the check, so a learner too tries one after another in
    # one session. That saves a restart of services such as Celery and Prometheus for each row.
    if row.kind in (TextExercise, Question):
        left_open[exercise] = session
