"""Text → executed solution → learner's notebook."""

import subprocess
import sys
from collections.abc import Callable

from nbformat import NotebookNode

from labkit._course import notebooks, unattended, verify
from labkit._course.manifest import Entry
from labkit._errors import LabError
from labkit._stack.stack import Stack
from labkit._stack.steps import last_lines


def build(lab: Entry, stack: Callable[[], Stack], *, rerun: bool) -> str:
    """Returns what was done. `stack` is called only if code has to run."""
    source = notebooks.source(lab)
    solution = notebooks.with_outputs(source, notebooks.read(lab.solution))
    ran = rerun or solution is None
    if rerun or solution is None:
        fresh = notebooks.with_outputs(source, execute(source, stack(), lab.stem))
        assert fresh is not None
        # Pictures differ on every run. They alone are no reason to change a stored notebook.
        if not solution or notebooks.compared_outputs(solution) != notebooks.compared_outputs(
            fresh
        ):
            solution = fresh
    if problems := verify.verdict_problems(lab, solution):
        raise LabError("\n".join(problems))
    changed = [
        notebooks.write(solution, lab.solution),
        notebooks.write(notebooks.handout(lab), lab.handout),
    ]
    return f"{'rebuilt' if any(changed) else 'unchanged'} {'after' if ran else 'without'} a run"


def execute(notebook: NotebookNode, stack: Stack, name: str) -> NotebookNode:
    given, result = stack.folder / f"{name}.ipynb", stack.folder / f"{name}.executed.ipynb"
    notebooks.write(notebook, given)
    options = ["--no-progress-bar", "--execution-timeout", str(unattended.CELL_SECONDS)]
    finished = subprocess.run(
        [sys.executable, "-m", "papermill", *options, given, result],
        cwd=stack.folder,
        env=unattended.kernel_environment(stack),
        capture_output=True,
        text=True,
    )
    executed = notebooks.read(result)
    if finished.returncode != 0 or executed is None:
        raise LabError(
            f"{name} failed:\n{last_lines(finished.stderr)}\nIts outputs are in {result}"
        )
    return executed
