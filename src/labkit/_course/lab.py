"""The `lab` object of a notebook: a session on the stack, with that lab's exercises."""

import contextlib
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pandas as pd
from IPython.display import display

from labkit._arguments import checked, mismatch
from labkit._control import triage_command
from labkit._control.context import Context
from labkit._control.live_output import is_being_stored, someone_is_watching
from labkit._course import lessons, manifest, notebooks, quiz, workbook
from labkit._course.checking.check_context import CheckContext
from labkit._course.drills.practice import Drills
from labkit._course.exercise import Exercise, Repair
from labkit._course.incident import Incident
from labkit._course.incident_folder import IncidentFolder
from labkit._course.predictor import Predictor
from labkit._course.verdict import ORANGE, Panel, Verdict
from labkit._errors import LabError
from labkit._notebook import magic
from labkit._notebook.session import Session
from labkit._stack.stack import MAIN, Stack

_NO_LESSON = (
    "This notebook has no exercises or predictions. "
    'For those, start a lab by its name: `labkit.start("pools")`.'
)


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
    context.reset(live=entry is None or entry.live)
    triage_command.prepare_folder(stack, entry.histories if entry else [])
    if entry and _is_the_learners(stack):
        with contextlib.suppress(LabError, OSError):  # the first check reports it
            workbook.progress(stack.workspace.root).add_visit(entry)
    if entry and stack.name == MAIN and someone_is_watching() and workbook.is_outdated(entry):
        display(Panel("A newer version of this lab exists.", workbook.how_to_update(entry), ORANGE))
    return _in_this_notebook(lab)


def connect() -> "Lab":
    """Join the running stack as it is, beside any notebook that has it. Nothing is reset."""
    return _in_this_notebook(Lab(Context(Stack.current(), "a connected notebook"), None))


def _is_the_learners(stack: Stack) -> bool:
    return stack.name == MAIN and not is_being_stored()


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
        stack = context.clients.stack
        self.drill = Drills(stack)
        root = stack.workspace.root
        self._progress = workbook.progress(root) if _is_the_learners(stack) else None
        self._predictor: Predictor | None = None
        if entry:
            self._predictor = Predictor(entry, self._progress, lambda: self._runner.starts)
            self._predictor.watch_cells()

    def inherited(self, *labs: str | int) -> dict[str, str]:
        """The faulty DAG of each exercise in those labs, by a path like `01_pools/restock.py`."""
        files, root = {}, self._context.clients.stack.workspace.root
        for entry in (manifest.find(root, each) for each in labs):
            cells = [c for c in notebooks.source(entry).cells if notebooks.STARTER in c.metadata]
            for dag_id, source in notebooks.dag_sources(cells).items():
                files[f"{entry.stem}/{dag_id}.py"] = source
        return files

    def incident(self, variant: int | str) -> Incident:
        """Start a variant of the capstone. Its files are written to a folder, unless it exists."""
        checking = self._checking
        folder = checking.incident = IncidentFolder.open(self._context.clients.stack, variant)
        self._hints_shown.clear()
        return Incident(checking, folder)

    def predict(self, name: str, answer: object = None) -> None:
        """Ask what the next run will give, and record your first answer. It does not wait.

        Pass `answer` to answer without the buttons. After the run has begun, it is too late.
        """
        self._predicting.ask(name, answer)

    def explain(self, name: str, measured: object) -> None:
        """Compare your prediction with what your run gave, and show the explanation."""
        self._predicting.explain(name, measured)

    def quiz(self) -> None:
        """Ask the questions that end this part of the course."""
        quiz.show(self._checking.entry, self._progress)

    def check(self, name: str, *, answer: object = None, force: bool = False) -> Verdict:
        """Run your DAG on fresh data and judge what the resources recorded.

        Where the exercise asks for a prediction or a text, pass it as `answer`.
        An exercise that is still as you inherited it is not run, unless you `force` it.
        """
        verdict = self._exercise(name).check(self._checking, answer, force=force)
        incident = self._checking.incident
        shown_the_answer = incident is not None and incident.holds_the_answer
        # `force` runs the starter to look at it, which is no attempt.
        is_attempt = verdict.status == "passed" or (verdict.status == "not yet" and not force)
        if self._progress and is_attempt and not shown_the_answer:
            try:
                self._progress.add_attempt(self._checking.entry, self._progress_key(name))
                if verdict.status == "passed":
                    self._progress.add_pass(self._checking.entry, self._progress_key(name))
            except (LabError, OSError) as error:
                message = f"{verdict.message}\nThis was not recorded in your progress. {error}"
                return replace(verdict, message=message)
        return verdict

    def hint(self, name: str) -> None:
        """Show one more hint each time."""
        hints = self._exercise(name).all_hints(self._checking)
        shown = self._hints_shown[name] = min(self._hints_shown[name] + 1, len(hints))
        more = "Run this again for the next one." if shown < len(hints) else "There are no more."
        text = "\n".join(f"{number}. {hint}" for number, hint in enumerate(hints[:shown], 1))
        display(Panel(f"Hint {shown} of {len(hints)}. {more}", text))
        if self._progress:
            with contextlib.suppress(LabError, OSError):  # the next check reports it
                self._progress.add_hints(self._checking.entry, self._progress_key(name), shown)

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

    @property
    def _predicting(self) -> Predictor:
        if self._predictor is None:
            raise LabError(_NO_LESSON)
        return self._predictor

    def _progress_key(self, name: str) -> str:
        if isinstance(self._exercise(name), Repair):
            return f"{name}/{self._checking.require_incident().variant}"
        return name
