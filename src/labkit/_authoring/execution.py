"""Runs a notebook through papermill."""

import re
import subprocess
import sys

from nbformat import NotebookNode

from labkit._authoring import unattended
from labkit._course import notebooks
from labkit._errors import LabError
from labkit._stack.runtime import Report
from labkit._stack.stack import Stack
from labkit._stack.steps import last_lines


def execute(notebook: NotebookNode, stack: Stack, name: str) -> NotebookNode:
    executed, failure = attempt(notebook, stack, name, lambda _: None)
    if failure:
        raise LabError(f"{name} failed:\n{failure}\nIts outputs are in {stack.folder}")
    return executed


def attempt(
    notebook: NotebookNode, stack: Stack, name: str, report: Report
) -> tuple[NotebookNode, str | None]:
    """The notebook as far as it ran, and why it stopped if it did. Reports each section."""
    given, result = stack.folder / f"{name}.ipynb", stack.folder / f"{name}.executed.ipynb"
    notebooks.write(notebook, given)
    result.unlink(missing_ok=True)
    options = ["--log-output", f"--execution-timeout={unattended.CELL_SECONDS}"]
    log = []
    with subprocess.Popen(
        [sys.executable, "-m", "papermill", *options, given, result],
        cwd=stack.folder,
        env=unattended.kernel_environment(stack),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as papermill:
        assert papermill.stdout is not None
        try:
            for line in papermill.stdout:
                log.append(line)
                if began := re.match(r"Executing Cell (\d+)-", line):
                    _report_section(notebook, int(began[1]), report)
        except KeyboardInterrupt:
            papermill.terminate()
            raise
    failure = last_lines("".join(log)) if papermill.returncode else None
    return notebooks.read(result) or notebook, failure


def _report_section(notebook: NotebookNode, number: int, report: Report) -> None:
    for heading in notebooks.headings(notebook.cells[number - 1]):
        if not heading.startswith("###"):
            report(f"{100 * (number - 1) // len(notebook.cells):>2}%  {heading.lstrip('# ')}")
