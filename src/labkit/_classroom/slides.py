"""The projector's slides for a lab, made from its lesson and the outputs of its solution."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import Literal

from nbformat import NotebookNode

from labkit._classroom import experiments, markup
from labkit._classroom.experiments import Experiment
from labkit._course import notebooks, prompts
from labkit._course.manifest import Entry
from labkit._course.progress import Section
from labkit._course.prompts import Prompt
from labkit._errors import LabError

Kind = Literal["dag", "question", "tally", "plot", "output", "answer", "explanation"]
#: How `lab.explain` begins in a solution. The answer's slide says the same.
_COMPARISON = "The run gave "
#: So many printed lines fit under a plot.
_CAPTION_LINES = 3


@dataclass(frozen=True)
class Slide:
    kind: Kind
    title: str
    html: str
    #: `LAB/SECTION/NAME`, on a slide that shows the room's answers or their number.
    tally: str = ""


@dataclass(frozen=True)
class Chapter:
    """One experiment, or one question of a quiz."""

    title: str
    part: Literal["Core", "Going further", "Quiz"]
    slides: list[Slide]


def chapters(lab: Entry) -> list[Chapter]:
    solution = notebooks.with_outputs(notebooks.source(lab), notebooks.read(lab.solution))
    if solution is None:
        raise LabError(
            f"The stored outputs of lab {lab.number} are missing, or do not match its lesson. "
            f"Run `./labctl build {lab.number}`."
        )
    asked = prompts.predictions(lab)
    result = [
        Chapter(
            each.section.replace("`", ""),
            "Core" if each.is_core else "Going further",
            list(_experiment(lab, each, asked)),
        )
        for each in experiments.find(solution.cells)
    ]
    for number, prompt in enumerate(prompts.quiz(lab).values(), 1):
        slides = [*_asking(lab, "quizzes", prompt, "Quiz"), _answer(lab, "quizzes", prompt)]
        result.append(Chapter(f"Question {number}", "Quiz", slides))
    return result


def _experiment(lab: Entry, experiment: Experiment, asked: dict[str, Prompt]) -> Iterator[Slide]:
    for dag in experiment.dags:
        yield from _pages("dag", f"The DAG {dag.dag_id}".strip(), markup.code(dag.source))
    # All the questions come first, because one run answers them all.
    count = len(experiment.predictions)
    for number, name in enumerate(experiment.predictions, 1):
        title = f"Predict ({number} of {count})" if count > 1 else "Predict"
        yield from _asking(lab, "predictions", asked[name], title)
    outputs: list[NotebookNode] = []
    for cell in experiment.cells:
        if cell.cell_type == "markdown":
            yield from _pages("explanation", "Why", markup.prose(cell.source, lab.solution.parent))
        elif not cell.source.startswith("%%dag ") or "--show-error" in cell.source:
            outputs += cell.outputs
        if explained := notebooks.named_in(cell, "explain"):
            yield from _results(outputs)
            yield from (_answer(lab, "predictions", asked[name]) for name in explained)
            outputs = []


def _asking(lab: Entry, section: Section, prompt: Prompt, title: str) -> list[Slide]:
    key, question = _key(lab, section, prompt), markup.paragraphs(prompt.question)
    choices = "".join(f"<li>{markup.inline(each.text)}</li>" for each in prompt.choices)
    form = f"<ul>{choices}</ul>" if choices else f'<p class="form">{escape(prompt.answer_form)}</p>'
    return [
        Slide("question", title, question + form, key),
        Slide("tally", "What the room says", f'<div class="asked">{question}</div>', key),
    ]


def _answer(lab: Entry, section: Section, prompt: Prompt) -> Slide:
    html = (
        f'<div class="asked">{markup.paragraphs(prompt.question)}</div>'
        f'<p class="result">{markup.inline(prompt.shown(prompt.expected).strip("“”"))}</p>'
        f"{markup.paragraphs(prompt.summary)}"
    )
    return Slide("answer", "The answer", html, _key(lab, section, prompt))


def _key(lab: Entry, section: Section, prompt: Prompt) -> str:
    return f"{lab.name}/{section}/{prompt.name}"


def _results(outputs: Sequence[NotebookNode]) -> Iterator[Slide]:
    plots, tables, text = [], [], ""
    for output in outputs:
        data = output.get("data", {})
        if "image/png" in data:
            plots.append(markup.picture(data["image/png"]))
        elif 'class="dataframe"' in data.get("text/html", ""):
            tables += markup.table(data["text/html"])
        elif "text" in output:
            text += output.text
        elif not data.get("text/plain", _COMPARISON).startswith(_COMPARISON):
            text += data["text/plain"] + "\n"
    printed = markup.printed(text) if text.strip() else []
    if plots and len(printed) == 1 and len(text.strip().splitlines()) <= _CAPTION_LINES:
        plots[-1] += printed.pop()
    yield from _pages("plot", "The run", plots)
    yield from _pages("output", "The output of the run", printed + tables)


def _pages(kind: Kind, title: str, pages: Sequence[str]) -> Iterator[Slide]:
    for number, html in enumerate(pages, 1):
        yield Slide(kind, f"{title} ({number} of {len(pages)})" if pages[1:] else title, html)
