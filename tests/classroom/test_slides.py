"""The slides of every lab, against its lesson and its solution."""

import re

import pytest
from bs4 import BeautifulSoup

from labkit import LabError
from labkit._classroom import markup, slides, tally
from labkit._course import manifest, notebooks, prompts
from support import ROOT

POOLS = prompts.predictions(manifest.find(ROOT, "pools"))


def text(html):
    return BeautifulSoup(html, "html.parser").get_text()


def letters(words):
    return re.sub(r"[\W_]", "", words)


def of_kind(chapter, kind):
    return "\n".join(slide.html for slide in chapter.slides if slide.kind == kind)


@pytest.mark.parametrize("lab", manifest.entries(ROOT), ids=lambda lab: lab.stem)
def test_each_prediction_has_its_dag_question_tally_plot_and_explanation(lab):
    chapters, cells = slides.chapters(lab), notebooks.read(lab.solution).cells
    runs, saved = notebooks.prediction_runs(cells), notebooks.dag_sources(cells)
    for name, prompt in prompts.predictions(lab).items():
        key = f"{lab.name}/predictions/{name}"
        [chapter] = [each for each in chapters if key in {slide.tally for slide in each.slides}]
        own = [slide for slide in chapter.slides if slide.tally == key]
        assert [slide.kind for slide in own] == ["question", "tally", "answer"]
        assert letters(prompt.question) in letters(text(own[0].html))
        assert letters(prompt.summary) in letters(text(own[2].html))

        run = "\n".join(cell.source for cell in runs[name])
        for dag_id in set(re.findall(r'lab\.(?:run|trigger)\(\s*"(\w+)"', run)) & set(saved):
            assert re.search(rf"\b{dag_id}\b", text(of_kind(chapter, "dag")))
        for output in (output for cell in runs[name] for output in cell.outputs):
            assert output.get("data", {}).get("image/png", "").strip() in of_kind(chapter, "plot")
        explanation = letters(text(of_kind(chapter, "explanation")))
        for cell in (cell for cell in cells if cell.metadata.get(notebooks.EXPLAINS) == name):
            prose = re.sub(r"!\[[^]]*\]\([^)]*\)|\]\([^)]*\)|```\w*|(?m:^\d\. )", "", cell.source)
            assert letters(prose) in explanation

        kinds = " ".join(slide.kind for slide in chapter.slides)
        assert re.match(r"(dag )*(question tally )+(?!.*(dag|question|tally))", kinds)
        before = chapter.slides[: chapter.slides.index(own[1]) + 1]
        seen = " ".join([chapter.title, *(text(slide.html) for slide in before)])
        assert [each for each in prompt.giveaways if each.replace("`", "") in seen] == []
    assert sum(each.part == "Quiz" for each in chapters) == len(prompts.quiz(lab))
    html = "".join(slide.html for chapter in chapters for slide in chapter.slides)
    assert not re.search(r'<[^>]*(src|href)="(?!data:)', html)


def test_a_dag_shows_the_constants_that_it_uses():
    first = slides.chapters(manifest.find(ROOT, "airflow2"))[0]
    assert "LIMIT = 2" in text(of_kind(first, "dag"))


def test_code_keeps_its_text_and_indentation():
    source = 'def f():\n    sql = """a\n       < b"""\n\n    return "</pre>"  # & more'
    assert [text(page) for page in markup.code(f"import os\n{source}")] == [source]


def test_a_lesson_that_has_changed_since_its_run_is_refused(checkout):
    lab = manifest.find(checkout, "pools")
    lab.text.write_text(lab.text.read_text().replace("range(1, 25)", "range(1, 9)"))
    with pytest.raises(LabError, match="labctl build 01"):
        slides.chapters(lab)


def counted(name, answers):
    return [(row.label, row.count) for row in tally.rows(POOLS[name], answers)]


def test_choices_keep_their_order_and_an_unknown_answer_is_not_shown():
    assert counted("no_pool", [24, 16, 24.0, True, "<b>rude</b>"]) == [
        ("1", 0),
        ("8", 0),
        ("16", 1),
        ("24", 2),
        ("Other answers", 2),
    ]


def test_a_numeric_tally_has_only_the_numbers_that_were_given():
    assert counted("with_a_pool", []) == []
    assert counted("with_a_pool", [12, 8, 8.0, 2.5, 1200]) == [
        ("2.5", 1),
        ("8", 2),
        ("12", 1),
        ("1,200", 1),
    ]


def test_many_different_numbers_keep_the_most_common():
    rows = counted("with_a_pool", [*range(40), 30, 30, 20])
    assert len(rows) == tally.MAX_ROWS
    assert rows[-3:] == [("20", 2), ("30", 3), ("Other answers", 34)]


def test_the_outcome_explains_the_most_common_mistake():
    outcome = tally.outcome(POOLS["with_a_pool"], [4, 4.0, 4, 2, 8, 8, 99])
    assert outcome.right == 3
    assert outcome.common_mistake.startswith("Why people expect 8 ")
