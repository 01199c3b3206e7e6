"""Takes the lessons' pictures of Airflow's UI again, at the point of the lab that shows each."""

import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from nbformat import NotebookNode
from nbformat.v4 import new_code_cell

from labkit._authoring.execution import execute
from labkit._course import notebooks
from labkit._course.manifest import Entry
from labkit._errors import LabError
from labkit._stack.stack import Stack


@dataclass(frozen=True)
class Screenshot:
    name: str
    #: A path in the UI. `{run_id}` stands for the latest run of the DAG that the path names.
    page: str
    #: Text that the finished page must show.
    shows: Sequence[str]
    #: The texts of elements to click first, in order.
    clicks: Sequence[str] = ()
    #: A text to scroll to.
    scroll_to: str = ""
    #: Also run the sections before the picture's own.
    from_start: bool = False
    width: int = 1280
    height: int = 640

    def path(self, lab: Entry) -> Path:
        return lab.folder / "images" / f"{self.name}.png"


def declared(lab: Entry) -> dict[str, Screenshot]:
    if not lab.screenshots.exists():
        return {}
    try:
        tables = tomllib.loads(lab.screenshots.read_text("utf-8"))
        return {name: Screenshot(name, **table) for name, table in tables.items()}
    except (ValueError, TypeError) as error:
        raise LabError(
            f"{lab.stem}/{lab.screenshots.name} cannot be read: {error}. "
            "docs/writing-a-lab.md shows its keys."
        ) from None


def take(lab: Entry, stack: Stack, names: Sequence[str] = ()) -> Iterator[Path]:
    """Runs the set-up cells, and each picture's section as far as the picture."""
    if chosen := [each for each in declared(lab).values() if not names or each.name in names]:
        notebook = notebooks.source(lab)
        notebook.cells = cells_to_run(lab, notebook.cells, chosen)
        execute(notebook, stack, f"{lab.stem}_screenshots")
        yield from (each.path(lab) for each in chosen)


def cells_to_run(
    lab: Entry, cells: Sequence[NotebookNode], chosen: Sequence[Screenshot]
) -> list[NotebookNode]:
    result: list[NotebookNode] = []
    waiting: list[NotebookNode] = []
    missing, in_set_up = {each.name for each in chosen}, True
    for cell in cells:
        if any(heading.startswith("## ") for heading in notebooks.headings(cell)):
            if in_set_up or any(each.from_start and each.name in missing for each in chosen):
                result += waiting
            waiting, in_set_up = [], False
        if cell.cell_type == "code":
            waiting.append(cell)
        for name in sorted(missing):
            if f"/images/{name}.png)" in cell.source:
                call = f"from labkit._authoring import ui\nui.capture({lab.number!r}, {name!r})"
                result += [*waiting, new_code_cell(call)]
                waiting = []
                missing.remove(name)
    if missing:
        raise LabError(f"Lab {lab.number} does not show images/{min(missing)}.png. Link to it.")
    return result
