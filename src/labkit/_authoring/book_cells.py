"""A solution's cells as the book shows them. book/static/prompts.js makes the questions work."""

import json
from html import escape
from pathlib import Path

from markdown_it import MarkdownIt
from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell

from labkit._course import notebooks, prompts
from labkit._course.manifest import Entry
from labkit._course.prompts import Prompt, Value
from labkit._course.verdict import GREEN, ORANGE, Panel

_OPENING = {
    "answer": '<details class="answer"><summary>Answer</summary>',
    "result": '<details class="result"><summary>The run and its result</summary>',
}
#: The script puts the reader's number in its place.
_TYPED = "{answer}"


def label(page: str, fragment: str) -> str:
    """Sphinx's labels are lower-case, and shared by the whole book. A cell's id is neither."""
    return f"{Path(page).stem}:{fragment}".lower()


def nest_headings(prose: list[NotebookNode]) -> None:
    """Sphinx lists every `#` as a page, so from the second on, all headings go down a level."""
    parser, titles = MarkdownIt(), 0
    for cell in prose:
        lines = cell.source.split("\n")
        for token in parser.parse(cell.source):
            if token.type == "heading_open" and token.map:
                titles += token.tag == "h1"
                if titles > 1:
                    lines[token.map[0]] = lines[token.map[0]].replace("#", "##", 1)
        cell.source = "\n".join(lines)


def arranged(lab: Entry, cells: list[NotebookNode]) -> list[NotebookNode]:
    """Labels each cell. Folds each answer, and all from a prediction to the next heading."""
    result: list[NotebookNode] = []
    predictions, open_fold, after_prediction = prompts.predictions(lab), None, False
    for cell in cells:
        asked = [predictions[name] for name in notebooks.named_in(cell, "predict")]
        if asked or notebooks.headings(cell):
            after_prediction = False
        fold = "answer" if notebooks.ANSWER in cell.metadata else None
        fold = fold or ("result" if after_prediction else None)
        if fold != open_fold:
            tags = ["</details>" if open_fold else "", _OPENING[fold] if fold else ""]
            result += [new_markdown_cell(tag) for tag in tags if tag]
            open_fold = fold
        # The comment keeps the label from moving to the next element: raw HTML would drop it.
        result.append(new_markdown_cell(f"({label(lab.stem, f'cell-id={cell.id}')})=\n% cell"))
        if asked:
            after_prediction = True
            result += [_form(each, "Predict", is_quiz=False) for each in asked]
        elif cell.cell_type == "code" and cell.source == "lab.quiz()":
            questions = enumerate(prompts.quiz(lab).values(), 1)
            result += [_form(each, f"Question {n}", is_quiz=True) for n, each in questions]
        else:
            if cell.metadata.get(notebooks.HELPER):
                cell.metadata.tags = [*cell.metadata.get("tags", ()), "hide-input"]
            result.append(cell)
    return [*result, new_markdown_cell("</details>")] if open_fold else result


def _form(prompt: Prompt, title: str, *, is_quiz: bool) -> NotebookNode:
    def reply(answer: Value) -> str:
        heading, text = prompt.feedback(answer)
        right = prompt.agrees(answer, prompt.expected)
        # The run that unfolds has the summary.
        text = text if is_quiz else text.removesuffix(prompt.summary)
        return Panel(heading, text, GREEN if right else ORANGE).html

    if prompt.choices:
        question = prompt.question
        controls = "".join(
            f'<button data-reply="{escape(reply(each.value))}">'
            f"{escape(each.text.replace('`', ''))}</button>"
            for each in prompt.choices
        )
    else:
        question = f"{prompt.question}\n{prompt.answer_form}"
        known = [prompt.expected, *(each.value for each in prompt.mistakes)]
        wrong = f"You said {_TYPED}; the answer is {prompt.shown(prompt.expected)}."
        data = {
            "within": prompt.within,
            "known": [[value, reply(value)] for value in known],
            "other": Panel(wrong, prompt.summary if is_quiz else "", ORANGE).html,
        }
        controls = (
            '<input type="number" step="any" required aria-label="Your answer">'
            f'<button data-replies="{escape(json.dumps(data))}">Answer</button>'
        )
    cell: NotebookNode = new_markdown_cell(
        f'<form class="prompt{" quiz" if is_quiz else ""}">{Panel(title, question).html}'
        f'<fieldset>{controls}</fieldset><div class="reply" aria-live="polite"></div></form>'
    )
    return cell
