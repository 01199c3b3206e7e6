"""The syllabus, the executed solutions and the docs as a static site. No notebook is run."""

import os
import posixpath
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import unquote

from labkit._authoring import book_cells
from labkit._course import manifest, notebooks
from labkit._errors import LabError
from labkit._stack.workspace import Workspace

FOLDER = "site"
#: A folder that holds this file is a book of ours, and may be replaced.
MARKER = ".labkit-book"
_SYLLABUS, _FRONT_PAGE = "course.md", "index.md"
# Code is matched first, so that an example of a link is left as it is.
_LINK = re.compile(
    r"(?P<ticks>`+)(?s:.*?)(?P=ticks)"
    r"""|(?P<lead>\]\(|^\[[^]^]+\]: +|<img [^>]*?src=")(?![a-z]+:)(?P<target>[^\s)"]+)""",
    re.MULTILINE,
)


def build(root: Path) -> Path:
    """Returns the front page. An earlier book stays until the new one is whole."""
    root = root.resolve()
    site, state = root / FOLDER, Workspace(root).state
    _require_ours(site)
    state.mkdir(mode=0o700, exist_ok=True)  # a stack keeps its secrets here
    # On the same file system as the site, so that a rename puts the new book in its place.
    with tempfile.TemporaryDirectory(prefix="book-", dir=state) as scratch:
        source, html, earlier = (Path(scratch, name) for name in ("source", "html", "earlier"))
        _Sources(root, source).write()
        _run_sphinx(root / "book", source, html)
        (html / MARKER).write_text("The next build of the book replaces this folder.\n", "utf-8")
        _require_ours(site)
        if site.exists():
            site.rename(earlier)
        html.rename(site)
    return site / "index.html"


def _require_ours(site: Path) -> None:
    if site.is_symlink() or (site.exists() and not (site / MARKER).is_file()):
        raise LabError(
            f"{site} is not a book that this course built, so it was left alone. "
            "Move or rename it, and build the book again."
        )


def _run_sphinx(config: Path, source: Path, html: Path) -> None:
    options = ["--quiet", "--no-color", "--fail-on-warning", "--conf-dir", str(config)]
    doctrees = ["--doctree-dir", str(html.with_name("doctrees"))]
    finished = subprocess.run(
        [sys.executable, "-m", "sphinx", *options, *doctrees, source, html],
        capture_output=True,
        text=True,
    )
    if finished.returncode != 0:
        # Name the files that the author edits, not their copies.
        problems = finished.stderr.replace(str(source / _FRONT_PAGE), _SYLLABUS)
        problems = problems.replace(f"{source}{os.sep}", "").strip()
        raise LabError(f"The book was not built. Correct these, and build it again:\n{problems}")


class _Sources:
    """Copies of the pages in the form that Sphinx needs, with the files that they link to."""

    def __init__(self, root: Path, folder: Path) -> None:
        self._root, self._folder = root, folder
        self._labs = {self._name(lab.solution): lab for lab in manifest.entries(root)}
        self._groups = _groups_of_docs(root)
        self._docs = [name for names in self._groups.values() for name in names]
        #: For each file that has a page, the source of that page.
        self._pages = {
            _SYLLABUS: _FRONT_PAGE,
            **{name: name for name in ["README.md", *self._docs, *self._labs]},
            **{self._name(lab.handout): name for name, lab in self._labs.items()},
        }

    def write(self) -> None:
        for name in [_SYLLABUS, "README.md", *self._docs]:
            text = self._relink((self._root / name).read_text("utf-8"), name)
            if name == _SYLLABUS:
                text += _toctree("Labs", list(self._labs))
                text += "".join(_toctree(*group) for group in self._groups.items() if group[1])
            self._place(self._pages[name]).write_text(text, "utf-8")
        for name, lab in self._labs.items():
            notebook = notebooks.read(lab.solution)
            if notebook is None:
                raise LabError(f"{name} is missing or damaged. Run `./labctl build {lab.number}`.")
            prose = [cell for cell in notebook.cells if cell.cell_type == "markdown"]
            book_cells.nest_headings(prose)
            for cell in prose:
                cell.source = self._relink(cell.source, name)
            notebook.cells = book_cells.arranged(lab, notebook.cells)
            notebooks.write(notebook, self._place(name))

    def _name(self, path: Path) -> str:
        return path.relative_to(self._root).as_posix()

    def _place(self, name: str) -> Path:
        (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        return self._folder / name

    def _relink(self, text: str, page: str) -> str:
        return _LINK.sub(
            lambda m: m["lead"] + self._target(m["target"], page) if m["lead"] else m[0], text
        )

    def _target(self, link: str, page: str) -> str:
        path, mark, fragment = link.partition("#")
        beside = posixpath.join(posixpath.dirname(page), unquote(path))
        name = posixpath.normpath(beside) if path else page
        if name in self._pages:
            if fragment.startswith("cell-id="):
                fragment = book_cells.label(self._pages[name], fragment)
            return f"/{self._pages[name]}{mark}{fragment}"
        if not name.startswith(("../", "/")) and (self._root / name).is_file():
            shutil.copyfile(self._root / name, self._place(name))
            # MyST makes a download of any other file, but would take these two for pages.
            return f"path:{path}" if name.endswith((".md", ".ipynb")) else path
        return link  # for Sphinx to report


def _groups_of_docs(root: Path) -> dict[str, list[str]]:
    """As the README has them: a table under each heading. Pages that it does not list come last."""
    present = sorted(path.relative_to(root).as_posix() for path in root.glob("docs/*.md"))
    left = [*present, "guardrails/README.md", "triage/README.md", "CHANGELOG.md"]
    groups = {}
    for section in (root / "README.md").read_text("utf-8").split("\n### ")[1:]:
        caption = section.partition("\n")[0]
        linked = re.findall(r"^\|.*?\]\(([^)#]+)", section, re.MULTILINE)
        groups[caption] = [left.pop(left.index(name)) for name in linked if name in left]
    return groups | {"More": left}


def _toctree(caption: str, pages: list[str]) -> str:
    return "\n".join(["\n```{toctree}", ":hidden:", f":caption: {caption}", *pages, "```\n"])
