"""Text → executed solution → learner's notebook."""

from collections.abc import Callable

from labkit._authoring import verify
from labkit._authoring.execution import execute
from labkit._course import notebooks
from labkit._course.manifest import Entry
from labkit._errors import LabError
from labkit._stack.stack import Stack


def build(lab: Entry, stack: Callable[[], Stack], *, rerun: bool) -> str:
    """Returns what was done. `stack` is called only if code has to run."""
    source = notebooks.source(lab)
    solution = notebooks.with_outputs(source, notebooks.read(lab.solution))
    rerun = rerun or bool(solution and verify.stale_prompts(lab, solution))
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
