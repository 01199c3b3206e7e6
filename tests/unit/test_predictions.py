"""Predictions, quizzes and the review, on a small lesson and with no stack."""

import json
import shutil
import subprocess
import sys
from random import Random

import numpy as np
import pytest

from labkit import LabError
from labkit._authoring import minutes, screenshots
from labkit._course import manifest, notebooks, prompts, review, workbook
from labkit._course.predictor import DIFFERS, Predictor
from support import ROOT, labctl

LESSON = """\
# %% [markdown]
# # 00 Tour

# %%
lab = labkit.start("tour")

# %% [markdown]
# ## 1. First

# %%
lab.predict("peak")
lab.predict("tries")

# %% helper=true
# Helper: one two three

# %%
run = lab.run("a")
lab.explain("peak", run.peak)
lab.explain("tries", run.tries)

# %% [markdown] explains="peak"
# The smallest limit applies.

# %% [markdown]
# # Going further
#
# ## 2. Second

# %%
lab.predict("wait")

# %%
lab.explain("wait", lab.run("b").seconds)

# %% [markdown]
# ![The page](../lessons/00_tour/images/task_log.png)

# %% [markdown] folded=true
# # Take to production
#
# Use a pool.
"""
PREDICTIONS = """
[peak]
question = "How many <at once>?"
expected = 16
summary = "A default limits it."
choices = [{ value = 16 }, { value = 24, why = "There are 24 days." }]

[tries]
question = "How many tries?"
expected = 1000
unit = "tries"
summary = "It is retried."
mistakes = [{ value = 999, why = "They forget the first try." }]

[wait]
question = "How long?"
expected = "long"
summary = "It waits for a slot."
choices = [
  { value = "short", label = "Under 5 s", between = [0, 5], why = "It is small." },
  { value = "long", label = "`5` s or more", between = [5, 600] },
]
"""


@pytest.fixture
def tour(tmp_path, monkeypatch):
    """A course of one lab."""
    monkeypatch.delenv("LABKIT_UNATTENDED", raising=False)
    for name in ("compose.yaml", "course.md"):
        shutil.copy(ROOT / name, tmp_path)
    entries = (ROOT / "course.toml").read_text().split("[[labs]]")
    (tmp_path / "course.toml").write_text("[[labs]]".join(entries[:2]))
    entry = manifest.find(tmp_path, "tour")
    shutil.copytree(manifest.find(ROOT, "tour").folder, entry.folder)
    entry.text.write_text(LESSON)
    entry.predictions.write_text(PREDICTIONS)
    return entry


@pytest.fixture
def runs():
    return []


@pytest.fixture
def predictor(tour, runs):
    return Predictor(tour, workbook.progress(tour.root), runs.__len__)


def recorded(lab):
    return json.loads(labctl(lab.root, "progress", "--json").stdout)["predictions"]


def test_a_wrong_answer_is_compared_with_the_run_and_explained(tour, predictor, capsys):
    predictor.ask("peak", 24)
    assert "limit" not in capsys.readouterr().out
    predictor.explain("peak", np.int64(16))
    shown = capsys.readouterr().out
    assert "You said 24; the run gave 16.\nWhy people expect 24: There are 24 days.\nA def" in shown
    assert "The smallest limit applies." in shown
    assert DIFFERS not in shown
    assert recorded(tour)["tour/peak"].items() >= {"answer": 24, "right": False}.items()


def test_the_learners_own_run_decides_and_a_difference_from_the_text_is_named(predictor, capsys):
    predictor.ask("peak", 24)
    predictor.explain("peak", 24)
    assert f"Your prediction was right.\n{DIFFERS}, which is 16." in capsys.readouterr().out


@pytest.mark.parametrize("measured", [None, float("nan"), np.float64("nan"), "16", True, 8])
def test_no_other_value_passes_for_the_expected_one(predictor, capsys, measured):
    predictor.explain("peak", measured)
    shown = capsys.readouterr().out
    assert "You made no prediction" in shown
    assert DIFFERS in shown


def test_only_the_first_answer_counts_even_in_a_new_kernel(tour, predictor, capsys):
    predictor.ask("peak", 24)
    predictor.ask("peak", 16)
    again = Predictor(tour, workbook.progress(tour.root), lambda: 0)
    again.ask("peak", 16)
    again.explain("peak", 16)
    shown = capsys.readouterr().out
    assert shown.count("You have already predicted 24.") == 2
    assert "You said 24" in shown


@pytest.mark.parametrize("first", ["a run", "the explanation"])
def test_an_answer_after_the_run_has_begun_is_no_prediction(tour, predictor, runs, capsys, first):
    if first == "a run":
        predictor.ask("peak", None)
        runs.append("started")
    else:
        predictor.explain("peak", 16)
    predictor.ask("peak", 16)
    assert "this question is closed" in capsys.readouterr().out
    assert recorded(tour) == {}


def test_an_unattended_run_shows_the_question_and_records_nothing(
    tour, predictor, capsys, monkeypatch
):
    monkeypatch.setenv("LABKIT_UNATTENDED", "1")
    predictor.ask("peak", 24)
    predictor.explain("peak", 16)
    expected = "Predict\nHow many <at once>?\n• 16\n• 24\nThe run gave 16.\nA default limits it.\n"
    assert capsys.readouterr().out == expected
    assert not (tour.root / "workbook").exists()


def test_a_damaged_record_is_kept_and_does_not_stop_the_lab(tour, predictor, capsys):
    (tour.root / "workbook").mkdir()
    (tour.root / "workbook" / "progress.json").write_text("{")
    predictor.ask("peak", 24)
    predictor.explain("peak", 16)
    shown = capsys.readouterr().out
    assert "This was not saved in your progress." in shown
    assert "You said 24" in shown
    assert (tour.root / "workbook" / "progress.json").read_text() == "{"


@pytest.mark.parametrize(
    ("name", "typed", "meant"),
    [
        ("peak", " 24 ", 24),
        ("peak", 24.0, 24),
        ("peak", "２４", 24),  # noqa: RUF001
        ("tries", "1,000", 1000),
        ("tries", "0", 0),
        ("wait", "5 S OR MORE.", "long"),
        ("wait", "short", "short"),
    ],
)
def test_an_answer_is_read_as_people_type_it(tour, name, typed, meant):
    assert prompts.predictions(tour)[name].read(typed) == meant


@pytest.mark.parametrize(
    ("name", "typed", "cause"),
    [
        ("peak", 17, "Choose from 16, 24"),
        ("peek", 16, "Did you mean peak"),
        *(
            ("tries", each, "must be a number")
            for each in ["", "1,5", "9" * 5000, 10**400, "nan", float("inf"), True, [4]]
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_bad_answer_is_refused_and_the_question_stays_open(predictor, capsys, name, typed, cause):
    with pytest.raises(LabError, match=cause):
        predictor.ask(name, typed)
    predictor.ask("tries", 999)
    assert "You predict 999 tries." in capsys.readouterr().out


def test_seconds_are_reported_as_their_range(tour):
    wait = prompts.predictions(tour)["wait"]
    assert [wait.result(each) for each in (4.99, 5, 601)] == ["short", "long", 601]
    with pytest.raises(LabError, match="not a list"):
        wait.result([5])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("expected = 16", "expected = 17", "exactly one choice"),
        (', why = "There are 24 days."', "", "needs a `why`"),
        ("unit =", "units =", "units"),
    ],
)
def test_an_authors_mistake_is_named(tour, old, new, cause):
    tour.predictions.write_text(PREDICTIONS.replace(old, new))
    with pytest.raises(LabError, match=f"00_tour/predictions.toml .*{cause}"):
        prompts.predictions(tour)


def test_the_handout_hides_results_and_helpers(tour):
    cells = notebooks.handout(tour).cells
    assert "The smallest limit" not in "".join(cell.source for cell in cells)
    assert cells[-1].source.startswith("# Take to production\n\n<details><summary>")
    assert [c.source[:8] for c in cells if c.metadata.get("jupyter")] == ["# Helper"]


def test_the_estimate_counts_advice_as_core_and_leaves_helpers_out(tour):
    core, further = minutes.estimates(tour)
    assert (core.other, further.other) == (1, 1.5)
    assert core.runs + further.runs == pytest.approx(tour.verify_seconds / 60)
    longer = LESSON.replace("Use a pool.", "Use a pool." + " word" * 600)
    tour.text.write_text(longer.replace("one two three", "word " * 600))
    assert minutes.estimates(tour)[0].exact == pytest.approx(core.exact + 5)
    assert minutes.estimates(tour)[1] == further


def test_a_screenshot_runs_the_set_up_and_its_own_section(tour):
    shot = screenshots.Screenshot("task_log", "/", shows=[])
    cells = screenshots.cells_to_run(tour, notebooks.source(tour).cells, [shot])
    starts = ["lab = labkit.star", 'lab.predict("wait', 'lab.explain("wait', "from labkit._auth"]
    assert [cell.source[:17] for cell in cells] == starts


def test_the_review_has_wrong_answers_first_and_no_run_that_the_learner_has_not_seen(
    tour, predictor
):
    def asked():
        items = review.items(tour.root, workbook.progress(tour.root), Random(1))
        return [(item.prompt.name, item.was_wrong) for item in items]

    predictor.ask("peak", 24)
    predictor.ask("tries", 1000)
    assert asked() == []
    predictor.explain("peak", 16)
    predictor.explain("tries", 3)  # the learner changed the DAG
    assert asked() == [("peak", True)]
    workbook.progress(tour.root).add_pass(tour, "all_at_once")
    assert asked() == [("peak", True), ("tries", False)]


def test_the_review_asks_until_the_answer_is_right_and_keeps_the_first_answer(tour, predictor):
    def run_review(typed):
        command = [sys.executable, "-m", "labkit._cli", "review"]
        environment = {"LABKIT_HOME": str(tour.root), "PYTHONUTF8": "1"}
        return subprocess.check_output(command, input=typed, env=environment, text=True)

    predictor.ask("peak", 24)
    predictor.explain("peak", 16)
    assert "You answered 0 of 1" in run_review("")
    wrong = run_review("z\nB)\n")
    assert "Type a letter: a, b." in wrong
    assert "You said 24; the answer is 16." in wrong
    assert "Right: 16." in run_review("16\n")
    assert "nothing to review" in run_review("")
    assert recorded(tour)["tour/peak"]["answer"] == 24


def test_progress_shows_attempts_hints_and_each_variant_of_the_capstone(checkout):
    capstone, progress = manifest.find(checkout, "capstone"), workbook.progress(checkout)
    for variant in (3, 1, 1):
        progress.add_attempt(capstone, f"month_end/{variant}")
        progress.add_pass(capstone, f"month_end/{variant}")
    for shown in (1, 2, 1):
        progress.add_hints(capstone, "month_end/1", shown)
    row = "| 1 of 1 ✓ (variant 1, 3) | – | – | 3 | 2 |"
    assert row in (checkout / workbook.FRONT_PAGE).read_text()
