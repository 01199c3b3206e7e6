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


def start(name: str | int) -> "Lab":
    """Find the running stack, clear what any earlier lab left in it, and enable `%%dag`."""
    if problem := mismatch(name, str | int | Path):
        raise LabError(f"`name`{problem}")
    stack = Stack.current()
    entry = manifest.find(stack.workspace.root, name)
    context = Context(stack, f"lab {entry.number} ({entry.name})")
    lab = Lab(context, entry)
    context.reset()
    magic.register(lab)
    # lab.why answers in sentences, which pandas would cut short.
    pd.set_option("display.max_colwidth", None, "display.width", 160)
    return lab


@checked
class Lab(Session):
    """Made by `labkit.start`."""

    def __init__(self, context: Context, entry: manifest.Entry) -> None:
        super().__init__(context)
        self._entry = entry
        self._exercises = lessons.exercises(entry)
        self._checking = CheckContext(self, entry, context, self._runner)
        self._hints_shown: Counter[str] = Counter()

    def inherited(self, *labs: str | int) -> dict[str, str]:
        """The faulty DAG of each exercise in those labs, by a path like `01_pools/restock.py`."""
        files = {}
        for entry in (manifest.find(self._entry.root, each) for each in labs):
            cells = [c for c in notebooks.source(entry).cells if notebooks.STARTER in c.metadata]
            for dag_id, source in notebooks.dag_sources(cells).items():
                files[f"{entry.stem}/{dag_id}.py"] = source
        return files

    def incident(self, variant: int | str) -> Incident:
        """Take the capstone's page. Its files are written to a folder, unless that is there."""
        folder = self._checking.incident = IncidentFolder.open(self._context.clients.stack, variant)
        self._hints_shown.clear()
        return Incident(self._checking, folder)

    def check(self, name: str, *, answer: object = None, force: bool = False) -> Verdict:
        """Run your DAG on fresh data and judge what the resources recorded.

        Where the exercise asks for a prediction or a text, pass it as `answer`.
        An exercise that is still as you inherited it is not run, unless you `force` it.
        """
        verdict = self._exercise(name).check(self._checking, answer, force=force)
        if verdict.status == "passed" and self._is_learners_work():
            try:
                workbook.record_pass(self._entry, name)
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
        return f"<Lab {self._entry.number}: {self._entry.title}>"

    def _exercise(self, name: str) -> Exercise:
        if name not in self._exercises:
            choices = ", ".join(self._exercises)
            raise LabError(f"This lab has no exercise {name!r}. Choose from {choices}.")
        return self._exercises[name]

    def _is_learners_work(self) -> bool:
        incident = self._checking.incident
        shown_the_answer = incident is not None and incident.holds_the_answer
        return self._context.clients.stack.name == MAIN and not shown_the_answer
