"""What every lesson must do: ask before it tells, and state its time truthfully."""

import ast
import re
from itertools import pairwise

import pytest

from labkit._authoring import minutes, screenshots
from labkit._course import manifest, notebooks, prompts
from support import ROOT

ENTRIES = manifest.entries(ROOT)
LABS = pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry.stem)
CORE_MINUTES = 45


def visible(cell):
    """What a learner sees in a cell without opening anything."""
    if cell.metadata.get(notebooks.HELPER):
        return cell.source.partition("\n")[0]
    return re.sub(r"(?s)</summary>.*?</details>", "", cell.source)


def has(text, phrase):
    def words(each):
        return " " + " ".join(re.findall(r"[\w=]+", each.casefold())) + " "

    return words(phrase) in words(text)


def calls(cells):
    for cell in cells:
        if cell.cell_type == "code" and not cell.source.startswith("%%"):
            nodes = ast.walk(ast.parse(cell.source))
            yield from (node for node in nodes if isinstance(node, ast.Call))


def position(cells, call, name):
    [at] = [n for n, cell in enumerate(cells) if name in notebooks.named_in(cell, call)]
    return at


def test_a_phrase_is_found_whatever_its_markup_and_only_as_whole_words():
    assert has("Only **16**\n`Exports` run.", "16 exports")
    assert not has("Only 116 exports run.", "16 exports")


@LABS
def test_each_prediction_is_asked_alone_and_then_run_and_explained_in_one_section(entry):
    cells, known = notebooks.source(entry).cells, prompts.predictions(entry)
    assert known or entry.name == "capstone"
    assert list(notebooks.prediction_runs(cells)) == list(known)
    for name in known:
        asked, explained = position(cells, "predict", name), position(cells, "explain", name)
        assert {ast.unparse(call.func) for call in calls([cells[asked]])} == {"lab.predict"}
        texts = [n for n, c in enumerate(cells) if c.metadata.get(notebooks.EXPLAINS) == name]
        assert asked < explained
        # The learner sees these under `lab.explain`, so the solution must have them there too.
        between = cells[explained + 1 : max(texts, default=explained) + 1]
        assert all(notebooks.EXPLAINS in cell.metadata for cell in between), name
        assert all(at > explained for at in texts), name
        assert not any(map(notebooks.headings, cells[asked:explained] + between)), name
    assert {cell.metadata.get(notebooks.EXPLAINS) for cell in cells} <= {None, *known}


@LABS
def test_the_true_value_comes_from_the_run(entry):
    for call in calls(notebooks.source(entry).cells):
        if ast.unparse(call.func) == "lab.explain":
            measured = [*call.args, *(each.value for each in call.keywords)][1]
            assert any(isinstance(node, ast.Name) for node in ast.walk(measured))


@LABS
def test_a_handout_gives_no_answer_away(entry):
    cells, known = notebooks.source(entry).cells, prompts.predictions(entry)
    seen = [visible(cell) for cell in notebooks.handout(entry).cells]
    seen += [(ROOT / name).read_text() for name in ("README.md", "course.md")]
    assert not re.search(r"\*\*Predict|<summary>Answer", "".join(seen))
    for name, prompt in known.items():
        explanation = [cell.source for cell in notebooks.marked(entry, notebooks.EXPLAINS, name)]
        # By the time of the run, the learner has read all that comes before it.
        before = cells[: position(cells, "explain", name)]
        earlier = [cell.source for cell in before if notebooks.HELPER not in cell.metadata]
        earlier += [known[n].question for c in before for n in notebooks.named_in(c, "predict")]
        earlier += [known[n].summary for c in before for n in notebooks.named_in(c, "explain")]
        assert prompt.giveaways, f"{name} needs `giveaways`"
        for phrase in prompt.giveaways:
            assert has(" ".join([prompt.summary, *explanation]), phrase), (
                f"{phrase!r} is not how the text of {name} states its result"
            )
            assert [text[:200] for text in seen + earlier if has(text, phrase)] == [], phrase


@LABS
def test_the_text_after_a_run_and_the_advice_are_not_visible_in_the_handout(entry):
    cells = notebooks.source(entry).cells
    for cell, following in pairwise(cells):
        if notebooks.named_in(cell, "explain") and following.cell_type == "markdown":
            hidden = {notebooks.EXPLAINS, notebooks.FOLDED} & set(following.metadata)
            assert hidden or following.source.startswith("#"), following.source[:200]
    for cell in cells:
        if any("Take to production" in heading for heading in notebooks.headings(cell)):
            assert cell.metadata.get(notebooks.FOLDED)
        if cell.metadata.get(notebooks.FOLDED):
            assert len(notebooks.headings(cell)) == cell.source.startswith("#"), cell.source[:200]


@LABS
def test_a_fixed_title_is_a_question(entry):
    """A title that states a finding must be computed, or it stays when the result changes."""
    what_if = notebooks.cells_of(entry.what_if) if entry.what_if.exists() else []
    titles = [
        each.value.value
        for call in calls([*notebooks.source(entry).cells, *what_if])
        for each in call.keywords
        if each.arg == "title" and isinstance(each.value, ast.Constant)
    ]
    assert [title for title in titles if not title.endswith("?")] == []


@LABS
def test_the_stated_minutes_are_the_estimate(entry):
    core, further = (each.minutes for each in minutes.estimates(entry))
    assert (entry.core_minutes, entry.further_minutes) == (core, further)
    assert core <= CORE_MINUTES or entry.name == "capstone"
    text = entry.text.read_text()
    assert f"**Core: {core} minutes.**" in text
    assert (f"**Going further: {further} minutes.**" in text) == (further > 0)


@LABS
def test_every_picture_is_shown_and_every_screenshot_can_be_taken_again(entry):
    declared = screenshots.declared(entry)
    files = {path.name for path in entry.folder.glob("images/*")}
    assert {name for name in files if name.endswith(".png")} == {f"{n}.png" for n in declared}
    assert files == set(re.findall(rf"{entry.stem}/images/([\w.-]+)\)", entry.text.read_text()))


@LABS
def test_a_question_can_be_shown_and_answered(entry):
    for prompt in [*prompts.predictions(entry).values(), *prompts.quiz(entry).values()]:
        assert len(prompt.choices) in (0, 2, 3, 4, 5)
        for choice in prompt.choices:
            assert prompt.read(choice.text) == choice.value
            assert len(choice.text) <= 70, "A button has one line."
            heading, text = prompt.feedback(choice.value)
            # JupyterLab takes what stands between two dollar signs for a formula.
            assert all(line.count("$") <= 1 for line in [heading, *text.splitlines()])


def test_the_last_lab_of_each_part_ends_with_a_quiz():
    last = [a for a, b in pairwise(ENTRIES) if b.begins_part] + ENTRIES[-1:]
    assert [entry for entry in ENTRIES if prompts.quiz(entry)] == last
    for entry in last:
        assert notebooks.handout(entry).cells[-1].source == "lab.quiz()"


def test_the_readme_asks_each_labs_question():
    readme = (ROOT / "README.md").read_text()
    assert [e.number for e in ENTRIES if not e.question or e.question not in readme] == []
