"""The learner's own folder, which git ignores: their copies of the labs, and their front page."""

import hashlib
import json
import re
import shutil
import tempfile
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from labkit._course import first_release, manifest
from labkit._course.membership import WHAT_IS_SENT, Membership
from labkit._course.progress import Progress, Standing, next_step, upcoming
from labkit._errors import LabError
from labkit._stack.workspace import StateFile

FOLDER = "workbook"
FRONT_PAGE = f"{FOLDER}/course.md"
RECORD = f"{FOLDER}/.handouts.json"
PROGRESS = f"{FOLDER}/progress.json"
INCIDENT_PREFIX = "month_end_"
_NOTICE = "<!-- The course rewrites this page. Keep your notes in another file. -->\n"


@dataclass
class Changes:
    #: The labs that were replaced, and the folder that keeps each old copy, with its outputs.
    updated: dict[manifest.Entry, Path] = field(default_factory=dict)
    #: The labs that have a newer version, and were left alone because the learner edited them.
    outdated: list[manifest.Entry] = field(default_factory=list)


def prepare(root: Path) -> Changes:
    """Add the labs that the learner lacks, and update those whose cells they have not changed."""
    protect(root / FOLDER)
    record, changes = _record(root), Changes()
    given, cells = (record.read().get(key, {}) for key in ("digests", "cells"))
    for lab in _handed_out(root):
        copy, newest = notebook(lab), _digest(lab.handout)
        untouched = {*cells.get(lab.name, ()), first_release.CELLS.get(lab.name)} - {None}
        if not copy.exists() or _digest(copy) == given.get(lab.name) != newest:
            _hand_out(lab)
        elif _cells_digest(copy) in untouched - {_cells_digest(lab.handout)}:
            changes.updated[lab] = new_kept_folder(lab.root, lab.stem)
            shutil.copy2(copy, changes.updated[lab])
            _hand_out(lab)
        if _has_the_current_cells(lab) or (lab.name not in given and _is_current(lab)):
            given[lab.name] = newest
            # All of them, since a tab that was open during an update can save an old one again.
            cells[lab.name] = sorted({*cells.get(lab.name, ()), _cells_digest(lab.handout)})
        elif given.get(lab.name, newest) != newest:
            changes.outdated.append(lab)
    record.update(digests=given, cells=cells)
    _write_front_page(root)
    return changes


def is_outdated(lab: manifest.Entry) -> bool:
    """Whether the learner's copy is known to come from an earlier handout."""
    try:
        newest = _digest(lab.handout)
        given = _record(lab.root).read().get("digests", {}).get(lab.name, newest)
        return given != newest and not _has_the_current_cells(lab)
    except (LabError, OSError):  # `up` reports these
        return False


def how_to_update(lab: manifest.Entry) -> str:
    return (
        f"To get it, run `./labctl reset {lab.number}` in a terminal, and then choose File → "
        f"Reload Notebook from Disk. Your notebook moves to `{FOLDER}/kept`, and your progress "
        "stays. You can also go on with the version that you have."
    )


def unrecorded(root: Path) -> list[manifest.Entry]:
    """After `prepare`, the labs whose copy may be an old one, or may be the learner's work."""
    given = _record(root).read().get("digests", {})
    return [lab for lab in _handed_out(root) if lab.name not in given]


def notebook(lab: manifest.Entry) -> Path:
    return lab.root / FOLDER / lab.handout.name


def reset(lab: manifest.Entry) -> Path | None:
    """Hand the lab out again. Returns the folder to which the learner's work was moved, if any."""
    home, kept = lab.root / FOLDER, None
    incidents = home.glob(f"{INCIDENT_PREFIX}*") if lab.name == "capstone" else []
    if work := [path for path in (notebook(lab), *incidents) if path.exists()]:
        kept = new_kept_folder(lab.root, lab.stem)
        for path in work:
            path.rename(kept / path.name)
    prepare(lab.root)
    return kept


def progress(root: Path) -> Progress:
    return Progress(root / PROGRESS, lambda: refresh(root))


def refresh(root: Path) -> None:
    """After a change to something that the front page shows."""
    protect(root / FOLDER)
    _write_front_page(root)


def _record(root: Path) -> StateFile:
    return StateFile(root / RECORD)


def _hand_out(lab: manifest.Entry) -> None:
    draft = notebook(lab).with_suffix(".new")
    shutil.copyfile(lab.handout, draft)
    draft.replace(notebook(lab))


def new_kept_folder(root: Path, stem: str) -> Path:
    (home := root / FOLDER / "kept").mkdir(exist_ok=True)
    name = f"{stem}_{datetime.now():%Y-%m-%d_%H%M%S}_"
    return Path(tempfile.mkdtemp(prefix=name, dir=home))


def _handed_out(root: Path) -> list[manifest.Entry]:
    # An author's new lab has no handout until it has been built.
    return [lab for lab in manifest.entries(root) if lab.handout.exists()]


def protect(folder: Path) -> None:
    """Make the folder an empty git repository, which `git clean -fdx` in the checkout skips.

    These files are all that git needs, so this works where git is not installed.
    """
    repository = folder / ".git"
    if repository.is_file():  # points to a repository of the learner's own
        return
    for name in ("objects", "refs"):
        (repository / name).mkdir(parents=True, exist_ok=True)
    if not (repository / "HEAD").exists():
        (repository / "HEAD").write_text("ref: refs/heads/main\n")


def _is_current(lab: manifest.Entry) -> bool:
    """Whether the learner's copy has every cell of the current handout."""
    try:
        return _cell_origins(lab.handout) <= _cell_origins(notebook(lab))
    except (ValueError, LookupError, TypeError):  # not a notebook
        return False


def _cell_origins(path: Path) -> set[str]:
    """A cell's id is a digest of its first text, and survives edits. An anchor's id is a name."""
    return {
        "".join(cell["source"]) if "anchor" in cell["metadata"] else cell["id"]
        for cell in json.loads(path.read_bytes())["cells"]
    }


def _has_the_current_cells(lab: manifest.Entry) -> bool:
    return _cells_digest(notebook(lab)) == _cells_digest(lab.handout)


def _cells_digest(path: Path) -> str:
    """Opening or running a notebook changes its outputs and metadata, and can add an empty cell."""
    try:
        cells = json.loads(path.read_bytes())["cells"]
        texts = [(cell["cell_type"], "".join(cell["source"]).strip()) for cell in cells]
    except (ValueError, LookupError, TypeError):  # not a notebook
        return _digest(path)
    return hashlib.sha256(json.dumps([each for each in texts if each[1]]).encode()).hexdigest()


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _write_front_page(root: Path) -> None:
    """The syllabus, one folder down, with each lab's link leading to the learner's copy."""
    page = re.sub(r"\]\((?!https?:|#)", "](../", (root / "course.md").read_text("utf-8"))
    heading = "## Routes\n"
    page = page.replace("](../labs/", "](")
    page = page.replace(
        heading, f"{_updates(root)}{_class_notice(root)}{_summary(root)}\n\n{heading}"
    )
    (root / FRONT_PAGE).write_text(_NOTICE + page, "utf-8")


def _updates(root: Path) -> str:
    lines = [
        f"- **{lab.number} {lab.title}:** `./labctl reset {lab.number}`"
        for lab in _handed_out(root)
        if is_outdated(lab)
    ]
    text = (
        "These labs have a newer version. Your copies were not replaced. To get the newer version, "
        "run its command in a terminal, and then open the notebook again. Your own notebook moves "
        f"to `{FOLDER}/kept`, and your progress stays."
    )
    return "\n".join(["## Newer labs", "", text, "", *lines, "", ""]) if lines else ""


def _class_notice(root: Path) -> str:
    """A learner on a hosted seat was joined by the instructor, and sees no terminal."""
    try:
        if Membership(root / FOLDER).member is None:
            return ""
    except LabError:  # nothing is sent, and `up` reports it
        return ""
    return (
        f"## Your class\n\nYou are in a class. Your instructor's board gets {WHAT_IS_SENT} "
        "To stop this, run `./labctl class leave` in a terminal.\n\n"
    )


def _summary(root: Path) -> str:
    try:
        found = progress(root).standings(root)
        drills = progress(root).read()["drills"]
    except LabError as error:  # no reason to keep the learner from the labs
        return f"## Your progress\n\n{error}"
    step = f"**{next_step(found)}**"
    if standing := upcoming(found):
        step += f" [Open it]({standing.lab.handout.name})."
    rows = [
        f"| {each.lab.number} {each.lab.title} | {' | '.join(each.row)} |"
        for each in found
        if each.has_a_record
    ]
    columns = ["Lab", *Standing.HEADINGS]
    table = ["", f"| {' | '.join(columns)} |", "|---" * len(columns) + "|", *rows]
    reload = "This tab does not refresh itself. To see later progress, close it and open course.md."
    solved = [f"`{name}`" for name, drill in drills.items() if "solved" in drill]
    lines = [step, *(table if rows else [])]
    lines += ["", f"Drills solved: {', '.join(solved)}."] if solved else []
    return "\n".join(["## Your progress", "", *lines, "", reload])
