"""The commands for a learner's own work: init, progress and reset."""

import importlib.resources
import json
import shlex
import zipfile
from pathlib import Path
from typing import Annotated

import typer

from labkit._cli.console import LabArgument, out, table
from labkit._course import manifest, workbook
from labkit._course.drills import choosing
from labkit._course.progress import Standing, next_step
from labkit._errors import LabError
from labkit._stack.workspace import Workspace


def init(folder: Annotated[Path, typer.Argument(metavar="DIR", help="New or empty.")]) -> None:
    """Write the course into a folder, from the installed package."""
    archive = importlib.resources.files("labkit") / "course.zip"  # see hatch_build.py
    if not archive.is_file():
        raise LabError(
            "This labctl belongs to a copy of the course, so there is nothing to unpack. "
            "Run `./labctl up` here. For a second copy, use `git clone` or the installed labctl."
        )
    folder = folder.expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise LabError(f"{folder} is not empty, and was left as it is. Name a new folder.")
        with archive.open("rb") as packed, zipfile.ZipFile(packed) as files:
            for file in files.infolist():
                Path(files.extract(file, folder)).chmod(file.external_attr >> 16 & 0o755)
    except OSError as error:
        raise LabError(f"The course cannot be written: {error}. Name another folder.") from None
    out.print(f"The course is in {folder}. Start it with:")
    out.print(f"  cd {shlex.quote(str(folder))} && ./labctl up")


def progress(
    as_json: Annotated[bool, typer.Option("--json", help="The whole record, as JSON.")] = False,
) -> None:
    """Show your passes, predictions, attempts and hints, and what is next."""
    root = Workspace.find().root
    if as_json:
        print(json.dumps(workbook.progress(root).read(), indent=2))
        return
    standings = workbook.progress(root).standings(root)
    rows = [(f"{each.lab.number} {each.lab.title}", *each.row) for each in standings]
    out.print(table(["Lab", *Standing.HEADINGS], rows))
    drills = choosing.standings(root)
    solved, ready = sum(d.seconds is not None for d in drills), sum(d.ready for d in drills)
    out.print(f"Drills: {solved} of {len(drills)} solved. You have passed the labs for {ready}.")
    out.print(next_step(standings), style="bold")


def reset(lab: LabArgument) -> None:
    """Get a clean copy of a lab. Your old one is kept, and so is your progress."""
    entry = manifest.find(Workspace.find().root, lab)
    if kept := workbook.reset(entry):
        out.print(f"Your work is now in {kept.relative_to(entry.root)}.")
    out.print(
        f"{workbook.notebook(entry).relative_to(entry.root)} is a clean copy. "
        "If it is open in JupyterLab, choose File → Reload Notebook from Disk."
    )
