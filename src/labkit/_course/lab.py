"""The `lab` object of a notebook: a session on the stack, with that lab's exercises."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import pandas as pd
from IPython.display import display

from labkit._arguments import checked, mismatch
from labkit._control.context import Context
from labkit._course import lessons, manifest, notebooks, workbook
from labkit._course.checking.check_context import CheckContext
from labkit._course.exercise import Exercise
from labkit._course.incident import Incident
from labkit._course.incident_folder import IncidentFolder
from labkit._course.verdict import Verdict, panel
from labkit._errors import LabError
from labkit._notebook import magic
from labkit._notebook.session import Session
from labkit._stack.stack import MAIN, Stack

_NO_LESSON = 'This notebook has no exercises. For those, start a lab: `labkit.start("pools")`.'


def start(name: str | int | None = None) -> "Lab":
    """Find the running stack, clear what any earlier lab left in it, and enable `%%dag`.

    With no name it is a sandbox: it has no exercises, and the mocks are in live mode.
    """
    if problem := mismatch(name, str | int | Path | None):
        raise LabError(f"`name`{problem}")
    stack = Stack.current()
    entry = None if name is None else manifest.find(stack.workspace.root, name)
    context = Context(stack, f"lab {entry.number} ({entry.name})" if entry else "the sandbox")
    lab = Lab(context, entry)
    context.reset(live=entry is None)
    return _in_this_notebook(lab)


def connect() -> "Lab":
    """Join the running stack as it is, beside any notebook that has it. Nothing is reset."""
    return _in_this_notebook(Lab(Context(Stack.current(), "a connected notebook"), None))


def _in_this_notebook(lab: "Lab") -> "Lab":
    magic.register(lab)
    # lab.why answers in sentences, which pandas would cut short.
    pd.set_option("display.max_colwidth", None, "display.width", 160)
    return lab


@checked
class Lab(Session):
    """Made by `labkit.start` and `labkit.connect`."""

    def __init__(self, context: Context, entry: manifest.Entry | None) -> None:
        super().__init__(context)
        self._exercises = lessons.exercises(entry) if entry else {}
        self._lesson = CheckContext(self, entry, context, self._runner) if entry else None
        self._hints_shown: Counter[str] = Counter()

    def inherited(self, *labs: str | int) -> dict[str, str]:
        """The faulty DAG of each exercise in those labs, by a path like `01_pools/restock.py`."""
        files, root = {}, self._context.clients.stack.workspace.root
        for entry in (manifest.find(root, each) for each in labs):
            cells = [c for c in notebooks.source(entry).cells if notebooks.STARTER in c.metadata]
            for dag_id, source in notebooks.dag_sources(cells).items():
                files[f"{entry.stem}/{dag_id}.py"] = source
        return files

    def incident(self, variant: int | str) -> Incident:
        """Take the capstone's page. Its files are written to a folder, unless that is there."""
        checking = self._checking
        folder = checking.incident = IncidentFolder.open(self._context.clients.stack, variant)
        self._hints_shown.clear()
        return Incident(checking, folder)

    def check(self, name: str, *, answer: object = None, force: bool = False) -> Verdict:
        """Run your DAG on fresh data and judge what the resources recorded.

        Where the exercise asks for a prediction or a text, pass it as `answer`.
        An exercise that is still as you inherited it is not run, unless you `force` it.
        """
        verdict = self._exercise(name).check(self._checking, answer, force=force)
        if verdict.status == "passed" and self._is_learners_work():
            try:
                workbook.record_pass(self._checking.entry, name)
            except (LabError, OSError) as error:
                message = f"{verdict.message}\nThis pass was not recorded. {error}"
                return replace(verdict, message=message)
        return verdict

    def hint(self, name: str) -> None:
        """Show one more hint each time."""
        hints = self._exercise(name).all_hints(self._checking)
        shown = self._hints_shown[name] = min(self._hints_shown[name] + 1, len(hints))
        more = "Run this again for another." if shown < len(hints) else "That was the last."
        text = "\n".join(f"{number}. {hint}" for number, hint in enumerate(hints[:shown], 1))
        heading = f"Hint {shown} of {len(hints)}. {more}"
        display({"text/plain": f"{heading}\n{text}", "text/html": panel(heading, text)}, raw=True)

    def solution(self, name: str) -> None:
        """Show one right answer. It is not run."""
        text = self._exercise(name).solution(self._checking)
        display({"text/plain": text, "text/markdown": text}, raw=True)

    def __repr__(self) -> str:
        if self._lesson is None:
            return "<Lab with no exercises>"
        return f"<Lab {self._lesson.entry.number}: {self._lesson.entry.title}>"

    @property
    def _checking(self) -> CheckContext:
        if self._lesson is None:
            raise LabError(_NO_LESSON)
        return self._lesson

    def _exercise(self, name: str) -> Exercise:
        if self._lesson is None:
            raise LabError(_NO_LESSON)
        if name not in self._exercises:
            choices = ", ".join(self._exercises)
            raise LabError(f"This lab has no exercise {name!r}. Choose from {choices}.")
        return self._exercises[name]

    def _is_learners_work(self) -> bool:
        incident = self._checking.incident
        shown_the_answer = incident is not None and incident.holds_the_answer
        return self._context.clients.stack.name == MAIN and not shown_the_answer
