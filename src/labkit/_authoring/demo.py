"""An instructor's run of a lab with other values: the notebook to run, and what it leaves."""

import copy
import re
import tempfile
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path

import nbformat
from nbconvert import HTMLExporter
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell
from papermill.parameterize import parameterize_notebook

from labkit._authoring import parameters
from labkit._authoring.parameters import Value
from labkit._course import notebooks
from labkit._course.manifest import Entry, entries
from labkit._errors import LabError

FOLDER = "demos"
#: Markdown metadata: the parameters at whose defaults alone the cell is true.
ASSUMES = "assumes"
#: The tag of the cells that a sweep repeats for each value. The last one sets `headline`.
HEADLINE = "headline"
#: Metadata of the cells with the result and its reading. The page shows them first.
_LEADS = "leads"
Typed = Sequence[tuple[str, str]]


def known_parameters(lab: Entry) -> list[parameters.Parameter]:
    return parameters.declared([*notebooks.source(lab).cells, *_what_if(lab)], lab.ranges)


def whole_lab(lab: Entry, typed: Typed) -> NotebookNode:
    """The solution, and then the lab's what-if."""
    known = known_parameters(lab)
    values = parameters.choose(known, typed)
    changed = {each.name for each in known if values.get(each.name, each.default) != each.default}
    cells = [*notebooks.source(lab).cells, *_what_if(lab)]
    for cell in cells:
        if stale := changed.intersection(cell.metadata.get(ASSUMES, ())):
            note = f"*The text here is left out. It assumes the usual {', '.join(sorted(stale))}.*"
            cell.source = "\n\n".join([*re.findall(r"^#+ .*", cell.source, re.MULTILINE), note])
    return _with_values(lab, cells, values)


def what_if(lab: Entry, typed: Typed) -> NotebookNode:
    cells = _required_what_if(lab)
    values = parameters.choose(parameters.declared(cells, lab.ranges), typed)
    for cell in cells[_headline_cells(cells)[0] :]:
        cell.metadata[_LEADS] = True
    return _with_values(lab, cells, values)


def sweep(lab: Entry, typed: Typed, swept: str) -> NotebookNode:
    """The what-if, with its experiment once for each value, and a plot of the results."""
    cells = _required_what_if(lab)
    known = parameters.declared(cells, lab.ranges)
    name, _, listed = swept.partition("=")
    if not 2 <= len(texts := listed.split(",")) <= parameters.MAX_VALUES:
        cause = f"A sweep takes 2 to {parameters.MAX_VALUES} values, as in NAME=1,2,4."
        raise parameters.refusal(cause, known)
    runs = [parameters.choose(known, [(name, text), *typed]) for text in texts]
    name = next(iter(runs[0]))
    at = _headline_cells(cells)
    experiment, reading = [cells[n].source for n in at], cells[at[-1] + 1 :]
    cells = [*cells[: at[0]], new_code_cell("import pandas as pd\n\nheadlines = {}")]
    for value in dict.fromkeys(str(run[name]) for run in runs):
        steps = [f"{name} = {value}", *experiment, f"headlines[{name}] = headline"]
        cells += [new_markdown_cell(f"## {name} = {value}"), *map(new_code_cell, steps)]
    summary = (
        f"results = pd.DataFrame(headlines).T.sort_index().rename_axis({name!r})\n"
        f"lab.plot(results, limits=limits, title='What {name} changes: a run at each value')\n"
        "results"
    )
    comparison = [new_code_cell(summary), *reading]
    for cell in comparison:
        cell.metadata[_LEADS] = True
    cells += [new_markdown_cell("## All the runs"), *comparison]
    return _with_values(lab, cells, runs[0])


def new_folder(lab: Entry) -> Path:
    (lab.root / FOLDER).mkdir(exist_ok=True)
    name = f"{lab.stem}_{datetime.now():%Y-%m-%d_%H%M%S}_"
    return Path(tempfile.mkdtemp(prefix=name, dir=lab.root / FOLDER))


def publish(executed: NotebookNode, path: Path) -> Path:
    """Saves the notebook, and beside it a page that needs no network. Returns the page."""
    for cell in executed.cells:
        if cell.cell_type == "markdown":  # a demo is one folder deeper than its solution
            cell.source = cell.source.replace("](../", "](../../")
    nbformat.write(executed, path)
    exporter = HTMLExporter(
        template_name="offline",
        extra_template_basedirs=[str(Path(__file__).parent / "templates")],
        exclude_output_prompt=True,
    )
    resources = {"metadata": {"name": path.stem, "path": str(path.parent)}}
    page, _ = exporter.from_notebook_node(_result_first(executed), resources)
    path.with_suffix(".html").write_text(page, "utf-8")
    return path.with_suffix(".html")


def _result_first(executed: NotebookNode) -> NotebookNode:
    """For the page only. The notebook keeps the order in which it can be run again."""
    page = copy.deepcopy(executed)
    leading = [cell for cell in page.cells if cell.metadata.get(_LEADS)]
    outputs = [output for cell in leading for output in cell.get("outputs", ())]
    if not outputs or any(output.output_type == "error" for output in outputs):
        return page  # it stopped early, and the reader needs to see where
    result = new_code_cell(outputs=outputs, metadata={"transient": {"remove_source": True}})
    reading = [cell for cell in leading if cell.cell_type == "markdown"]
    title, *rest = (cell for cell in page.cells if cell not in reading)
    page.cells = [title, result, *reading, new_markdown_cell("## How it was run"), *rest]
    return page


def _headline_cells(cells: Sequence[NotebookNode]) -> list[int]:
    return [n for n, cell in enumerate(cells) if HEADLINE in cell.metadata.get("tags", ())]


def _what_if(lab: Entry) -> list[NotebookNode]:
    cells = notebooks.cells_of(lab.what_if) if lab.what_if.exists() else []
    for cell in cells:
        cell.id = f"what-if-{cell.id}"  # the lab may have the very same cell
    return cells


def _required_what_if(lab: Entry) -> list[NotebookNode]:
    if cells := _what_if(lab):
        return cells
    others = ", ".join(sorted(each.number for each in entries(lab.root) if each.what_if.exists()))
    raise LabError(
        f"Lab {lab.number} has no what-if to run alone or to sweep. Labs {others} have one. "
        "Run the whole lab with `-p NAME VALUE` instead."
    )


def _with_values(
    lab: Entry, cells: list[NotebookNode], values: Mapping[str, Value]
) -> NotebookNode:
    """papermill sets values after one cell, so the declarations become one, below the title."""
    declarations = "\n".join(cell.source for cell in filter(parameters.is_declaration, cells))
    title, *rest = (cell for cell in cells if not parameters.is_declaration(cell))
    notebook = notebooks.source(lab)
    notebook.cells = [title, new_code_cell(declarations, metadata={"tags": ["parameters"]}), *rest]
    notebook.metadata.papermill = {}
    for cell in notebook.cells:
        cell.metadata.setdefault("tags", [])
    ready: NotebookNode = parameterize_notebook(notebook, values) if values else notebook
    return ready
