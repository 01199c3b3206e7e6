"""From a lab's text to its two notebooks, and whether the stored ones still match that text."""

import ast
import copy
import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jupytext
import nbformat
from nbformat import NotebookNode

from labkit._course import prompts
from labkit._course.manifest import Entry
from labkit._errors import LabError

NOTEBOOK_FORMAT = 1
#: Cell metadata. Each names an exercise. Cells with the last two are left out of the handout.
STARTER, PROOF, ANSWER = "starter", "proof", "answer"
#: Cell metadata. The solution must show that exercise's verdict here. A code cell that is a
#: `PROOF` must show it failing too.
FAILS, PASSES = "fails", "passes"
#: Cell metadata that becomes the cell's id, for the docs to link to.
ANCHOR = "anchor"
#: Markdown metadata. It names a prediction. The handout leaves the cell out, and `lab.explain`
#: shows it.
EXPLAINS = "explains"
#: Markdown metadata, true or false. The text states a result, so the handout folds it.
FOLDED = "folded"
#: Code metadata, true or false. The learner runs the cell and need not read it, so it is collapsed.
HELPER = "helper"
FOLD_SUMMARY = "This text states results. Open it after you have run the cells above."
_QUIZ_ANSWERS = "quiz_answers"
_SOLUTION_ONLY = {PROOF, ANSWER, EXPLAINS, _QUIZ_ANSWERS}


class Parts(NamedTuple):
    #: With Take to production, which a learner reads even after the core alone.
    core: list[NotebookNode]
    further: list[NotebookNode]
    quiz: list[NotebookNode]


def cells_of(text: Path) -> list[NotebookNode]:
    cells: list[NotebookNode] = jupytext.reads(text.read_text("utf-8"), fmt="py:percent").cells
    seen: Counter[str] = Counter()
    for cell in cells:
        # Ids that follow the text keep a rebuild from changing every cell.
        digest = hashlib.sha256(cell.source.encode()).hexdigest()[:10]
        seen[digest] += 1
        cell.id = cell.metadata.get(ANCHOR, f"{digest}-{seen[digest]}")
        cell.metadata.pop("lines_to_next_cell", None)
        if cell.metadata.get(HELPER):
            cell.metadata.jupyter = {"source_hidden": True}
    return cells


def source(lab: Entry) -> NotebookNode:
    """The solution without outputs."""
    if not lab.text.is_file():
        raise LabError(f"Lab {lab.number} has no {lab.text.relative_to(lab.root)}. Write it.")
    metadata = {
        "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
        "language_info": {"name": "python"},
        "labkit": {"format": NOTEBOOK_FORMAT, "lab": lab.name},
    }
    cells = cells_of(lab.text)
    if questions := prompts.quiz(lab).values():
        cells.append(_answer_key(list(questions)))
    notebook: NotebookNode = nbformat.v4.new_notebook(cells=cells, metadata=metadata)
    return notebook


def handout(lab: Entry) -> NotebookNode:
    notebook = source(lab)
    notebook.cells = [cell for cell in notebook.cells if not _SOLUTION_ONLY & set(cell.metadata)]
    for cell in notebook.cells:
        if cell.metadata.get(FOLDED):
            # Headings stay outside, for the table of contents.
            outside, inside = re.split(r"(?m)^(?=[^#\n])", cell.source, maxsplit=1)
            cell.source = outside + _folded(FOLD_SUMMARY, inside)
    return notebook


def _folded(summary: str, text: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{text}\n\n</details>"


def _answer_key(questions: Sequence[prompts.Prompt]) -> NotebookNode:
    lines = [
        f"{number}. {each.shown(each.expected)}. {each.summary}".replace("$", r"\$")
        for number, each in enumerate(questions, 1)
    ]
    text = _folded("The answers to the quiz", "\n".join(lines))
    cell: NotebookNode = nbformat.v4.new_markdown_cell(text, metadata={_QUIZ_ANSWERS: True})
    cell.id = "quiz-answers"
    return cell


def headings(cell: NotebookNode) -> list[str]:
    """Each with its `#` signs."""
    text = re.sub(r"(?s)```.*?```", "", cell.source) if cell.cell_type == "markdown" else ""
    return re.findall(r"(?m)^#+ .*", text)


def parts(cells: Sequence[NotebookNode]) -> Parts:
    """A cell belongs to the part of its last top-level heading."""
    result = Parts([], [], [])
    current = result.core
    for cell in cells:
        for heading in headings(cell):
            if heading.startswith("# "):
                starts = {"# Going further": result.further, "# Quiz": result.quiz}
                current = next((v for k, v in starts.items() if heading.startswith(k)), result.core)
        current.append(cell)
    return result


def named_in(cell: NotebookNode, call: str) -> list[str]:
    """The first argument of each `lab.CALL("…")` in a code cell, outside comments."""
    pattern = rf'(?m)^[^#\n]*\blab\.{call}\(\s*"(\w+)"'
    return re.findall(pattern, cell.source) if cell.cell_type == "code" else []


def prediction_runs(cells: Sequence[NotebookNode]) -> dict[str, list[NotebookNode]]:
    """For each prediction, the code cells after its question, up to its `lab.explain`."""
    runs: dict[str, list[NotebookNode]] = {}
    waiting: list[str] = []
    for cell in cells:
        if asked := named_in(cell, "predict"):
            waiting += asked
        elif cell.cell_type == "code":
            for name in waiting:
                runs.setdefault(name, []).append(cell)
            waiting = [name for name in waiting if name not in named_in(cell, "explain")]
    return runs


def marked(lab: Entry, role: str, exercise: str) -> list[NotebookNode]:
    return [cell for cell in source(lab).cells if cell.metadata.get(role) == exercise]


def assigned(lab: Entry, role: str, exercise: str) -> Any:
    """The value in a starter or an answer whose code is one assignment of a literal."""
    [cell] = [cell for cell in marked(lab, role, exercise) if cell.cell_type == "code"]
    [assignment] = ast.parse(cell.source).body
    assert isinstance(assignment, ast.Assign)
    return ast.literal_eval(assignment.value)


def constant(lab: Entry, name: str) -> Any:
    """The value of a name that the lesson assigns once, from literals and other such names."""
    statements = [
        statement
        for cell in code_cells(source(lab))
        if not cell.source.startswith("%%")
        for statement in ast.parse(cell.source).body
        if isinstance(statement, ast.Assign)
    ]

    def value(wanted: str) -> Any:
        found = [each.value for each in statements if ast.unparse(each.targets[0]) == wanted]
        if len(found) != 1:
            raise LabError(f"A check reads {wanted}, so lab {lab.number} must assign it just once.")
        names = {node.id for node in ast.walk(found[0]) if isinstance(node, ast.Name)}
        return eval(ast.unparse(found[0]), {each: value(each) for each in names})

    return value(name)


def dag_sources(cells: list[NotebookNode]) -> dict[str, str]:
    """The body of each `%%dag` cell, by DAG id."""
    parts = [cell.source.partition("\n") for cell in cells if cell.source.startswith("%%dag ")]
    return {first_line.split()[1]: body for first_line, _, body in parts}


def code_cells(notebook: NotebookNode) -> list[NotebookNode]:
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def with_outputs(notebook: NotebookNode, executed: NotebookNode | None) -> NotebookNode | None:
    """`notebook` with the outputs of `executed`, provided that this very code made them."""
    result = copy.deepcopy(notebook)
    ours, theirs = code_cells(result), code_cells(executed) if executed else []
    if [cell.source for cell in ours] != [cell.source for cell in theirs]:
        return None
    if [cell.execution_count for cell in theirs] != list(range(1, len(theirs) + 1)):
        return None
    for cell, done in zip(ours, theirs, strict=True):
        cell.outputs, cell.execution_count = done.outputs, done.execution_count
    return result


def compared_outputs(notebook: NotebookNode) -> list[tuple[str, list[Any]]]:
    """What nbval holds a new run to: for each cell, its printed text and all but its pictures."""
    return [
        (
            "".join(output.get("text", "") for output in cell.outputs),
            [
                {kind: data for kind, data in output.data.items() if kind != "image/png"}
                for output in cell.outputs
                if "data" in output
            ],
        )
        for cell in code_cells(notebook)
        if "nbval-ignore-output" not in cell.metadata.get("tags", ())
    ]


def read(path: Path) -> NotebookNode | None:
    try:
        notebook: NotebookNode = nbformat.read(path, as_version=4)
    except (FileNotFoundError, ValueError):
        return None
    return notebook


def write(notebook: NotebookNode, path: Path) -> bool:
    """Returns False, and leaves the file alone, if it already holds this notebook."""
    if read(path) == notebook:
        return False
    path.parent.mkdir(exist_ok=True)
    nbformat.write(notebook, path)
    return True
