"""Holds a stored solution to its text, and then to a new run under nbval."""

import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from typing import Literal

from nbformat import NotebookNode

from labkit._authoring import unattended
from labkit._control.context import INEXACT_MARKER
from labkit._course import lessons, notebooks, prompts
from labkit._course.manifest import Entry
from labkit._course.predictor import DIFFERS
from labkit._course.verdict import Status, heading
from labkit._stack.stack import Stack

Outcome = Literal["passed", "failed", "inconclusive"]
#: The verdict that a cell with each marker must show.
_DECLARED: dict[str, Status] = {
    notebooks.PROOF: "not yet",
    notebooks.FAILS: "not yet",
    notebooks.PASSES: "passed",
}


@dataclass(frozen=True)
class Result:
    lab: Entry
    outcome: Outcome
    seconds: float
    details: str


def stored_problems(lab: Entry) -> list[str]:
    """What nbval cannot see. It passes a cell that was never run, and reads only the solution."""
    fix = f"Run `./labctl build {lab.number}`."
    stored, problems = notebooks.read(lab.solution), []
    where = lab.solution.relative_to(lab.root)
    if stored is None:
        problems.append(f"{where} is missing or is not a notebook. {fix}")
    elif any(cell.execution_count is None for cell in notebooks.code_cells(stored)):
        problems.append(f"{where} has cells that were never run, or were stripped. {fix}")
    elif notebooks.with_outputs(notebooks.source(lab), stored) != stored:
        problems.append(
            f"{where} is stale: it differs from {lab.text.relative_to(lab.root)}. {fix}"
        )
    else:
        problems += verdict_problems(lab, stored)
        if names := ", ".join(stale_prompts(lab, stored)):
            problems.append(f"{where} is stale: it shows an older text for {names}. {fix}")
    if notebooks.read(lab.handout) != notebooks.handout(lab):
        where = lab.handout.relative_to(lab.root)
        problems.append(
            f"{where} is stale: it differs from {lab.text.relative_to(lab.root)}. {fix}"
        )
    return problems


def stale_prompts(lab: Entry, solution: NotebookNode) -> list[str]:
    """The predictions and quiz questions whose text is not in the stored outputs."""
    shown = "".join(
        output.get("data", {}).get("text/plain", "") + "\n"
        for cell in notebooks.code_cells(solution)
        for output in cell.outputs
    )
    predictions = list(prompts.predictions(lab).values())
    return [
        each.name
        for each in [*predictions, *prompts.quiz(lab).values()]
        if f"\n{each.question}\n{each.answer_form}\n" not in shown
        or (each in predictions and f".\n{each.summary}\n" not in shown)
    ]


def verdict_problems(lab: Entry, solution: NotebookNode) -> list[str]:
    """Every exercise must be shown failing as inherited, then passing.

    No run may disagree with its prediction's text, and no cell may warn.
    """
    cells = notebooks.code_cells(solution)
    problems = [
        f"{lab.stem} wrote to stderr: {output.text.strip()}"
        for cell in cells
        for output in cell.outputs
        if output.get("name") == "stderr"
    ]
    problems += [
        f"{lab.stem}: a run disagrees with predictions.toml. {text}"
        for cell in cells
        for output in cell.outputs
        if DIFFERS in (text := output.get("data", {}).get("text/plain", ""))
    ]
    for name in lessons.exercises(lab):
        declared = [
            (cell, status)
            for cell in cells
            for marker, status in _DECLARED.items()
            if cell.metadata.get(marker) == name and "lab.check(" in cell.source
        ]
        if [status for _, status in declared] != ["not yet", "passed"]:
            problems.append(
                f'{lab.stem} needs one code cell marked proof="{name}" or fails="{name}", '
                f'and then one marked passes="{name}".'
            )
        for cell, status in declared:
            shown = [each.get("data", {}).get("text/plain", "") for each in cell.outputs]
            if not any(text.startswith(f"{heading(name, status)}\n") for text in shown):
                problems.append(
                    f"{lab.stem} must show `{heading(name, status)}`, but the cell shows "
                    + ("\n".join(filter(None, shown)) or "no verdict.")
                )
    return problems


def run_nbval(lab: Entry, stack: Stack) -> tuple[Outcome, str]:
    """The outcome, and pytest's report."""
    marker = stack.folder / INEXACT_MARKER
    marker.unlink(missing_ok=True)
    nbval = ["--nbval", "--nbval-current-env", f"--nbval-cell-timeout={unattended.CELL_SECONDS}"]
    options = ["--exitfirst", "--quiet", "--disable-warnings", "-p", "no:cacheprovider"]
    # Below this level, pytest cuts a difference short.
    options += ["--override-ini", "verbosity_assertions=2"]
    finished = subprocess.run(
        [sys.executable, "-m", "pytest", *nbval, *options, lab.solution.name],
        cwd=lab.solution.parent,
        env=unattended.kernel_environment(stack) | {"PYTEST_ADDOPTS": ""},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if finished.returncode == 0:
        return "passed", finished.stdout
    return "inconclusive" if marker.exists() else "failed", finished.stdout


def run_each(labs: Sequence[Entry], stacks: Sequence[Stack]) -> Iterator[tuple[Result, Stack]]:
    """As they end. A stack stays as its lab left it until the next result is asked for."""

    def timed(lab: Entry, stack: Stack) -> Result:
        began = time.monotonic()
        outcome, details = run_nbval(lab, stack)
        return Result(lab, outcome, time.monotonic() - began, details)

    waiting, idle = list(labs), list(stacks)
    running: dict[Future[Result], Stack] = {}
    # Not a `with`, which after an interrupt would wait for the labs before their stacks stop.
    threads = ThreadPoolExecutor(len(stacks))
    while waiting or running:
        while waiting and idle:
            stack = idle.pop(0)
            running[threads.submit(timed, waiting.pop(0), stack)] = stack
        ended = next(as_completed(running))
        idle.append(running.pop(ended))
        yield ended.result(), idle[-1]
