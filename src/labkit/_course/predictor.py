"""One notebook's predictions: which are still open, what was answered, and what the run gave."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from IPython.core.getipython import get_ipython
from IPython.core.interactiveshell import ExecutionInfo
from IPython.display import display

from labkit._control.live_output import is_being_stored, someone_is_watching
from labkit._course import notebooks, prompts
from labkit._course.manifest import Entry
from labkit._course.progress import Progress
from labkit._course.prompts import Prompt, Value
from labkit._course.verdict import BLUE, GREEN, ORANGE, Panel
from labkit._errors import LabError
from labkit._suggestions import suggestion

if TYPE_CHECKING:
    from labkit._course.answer_form import AnswerForm

#: `build` refuses a solution that shows this.
DIFFERS = "This is not the result that the text assumes"
_TOO_LATE = Panel(
    "The run has begun, so this question is closed.",
    "An answer counts as a prediction only before the run.",
)


class Predictor:
    def __init__(
        self, lab: Entry, progress: Progress | None, runs_started: Callable[[], int]
    ) -> None:
        """With no `progress`, answers last only as long as this object."""
        self._lab, self._progress, self._runs_started = lab, progress, runs_started
        self._prompts = prompts.predictions(lab)
        self._run_cells = notebooks.prediction_runs(notebooks.source(lab).cells)
        self._answers: dict[str, Value] = {}
        #: How many runs had started when each question was first asked.
        self._asked: dict[str, int] = {}
        self._begun: set[str] = set()
        self._forms: dict[str, AnswerForm] = {}

    def ask(self, name: str, answer: object) -> None:
        prompt = self._prompt(name)
        given = None if answer is None else prompt.read(answer)
        self._asked.setdefault(name, self._runs_started())
        has_buttons = someone_is_watching() and given is None and not self._why_closed(prompt)
        form = "" if has_buttons and prompt.choices else prompt.answer_form
        display(Panel("Predict", f"{prompt.question}\n{form}".strip()))
        if is_being_stored():
            return
        if given is not None:
            display(self._take(prompt, given))
        elif closed := self._why_closed(prompt):
            display(closed)
        elif has_buttons:
            from labkit._course.answer_form import AnswerForm  # ipywidgets is slow to import

            self._forms[name] = AnswerForm(prompt, lambda value: self._take(prompt, value))
            self._forms[name].show()

    def explain(self, name: str, measured: object) -> None:
        prompt = self._prompt(name)
        result = prompt.result(measured)
        self._close(name)
        answer, note = self._answer(name), ""
        if answer is not None and result is not None:
            right = prompt.agrees(answer, result)
            note = self._keep(lambda record: record.add_result(self._lab, name, result, right))
        display(comparison(prompt, answer, result, note, stored=is_being_stored()))
        # A solution has these cells in its text.
        cells = notebooks.marked(self._lab, notebooks.EXPLAINS, name)
        if cells and not is_being_stored():
            text = "\n\n".join(cell.source for cell in cells)
            display({"text/plain": text, "text/markdown": text}, raw=True)

    def watch_cells(self) -> None:
        """Not every experiment starts a DAG run, so its cells close the question too."""
        if (shell := get_ipython()) is not None:
            shell.events.register("pre_run_cell", self._before_cell)

    def _before_cell(self, cell: ExecutionInfo) -> None:
        for name, cells in self._run_cells.items():
            if any(cell.cell_id == each.id or cell.raw_cell == each.source for each in cells):
                self._close(name)

    def _prompt(self, name: str) -> Prompt:
        if name not in self._prompts:
            raise LabError(
                f"This lab has no prediction {name!r}.{suggestion(name, self._prompts)} "
                f"It has: {', '.join(self._prompts) or 'none'}."
            )
        return self._prompts[name]

    def _answer(self, name: str) -> Value | None:
        if name not in self._answers and self._progress:
            try:
                return self._progress.prediction(self._lab, name)
            except (LabError, OSError):  # `_keep` reports it, when there is something to lose
                return None
        return self._answers.get(name)

    def _why_closed(self, prompt: Prompt) -> Panel | None:
        if (earlier := self._answer(prompt.name)) is not None:
            heading = f"You have already predicted {prompt.shown(earlier)}."
            return Panel(heading, "Only the first answer is recorded.")
        if prompt.name in self._begun or self._asked[prompt.name] != self._runs_started():
            return _TOO_LATE
        return None

    def _take(self, prompt: Prompt, answer: Value) -> Panel:
        if closed := self._why_closed(prompt):
            return closed
        self._answers[prompt.name] = answer
        self._forms.pop(prompt.name, None)
        note = self._keep(lambda record: record.add_prediction(self._lab, prompt.name, answer))
        return Panel(f"You predict {prompt.shown(answer)}.", note or "Go on to the next cell.")

    def _close(self, name: str) -> None:
        self._begun.add(name)
        if form := self._forms.pop(name, None):
            form.close(_TOO_LATE)

    def _keep(self, change: Callable[[Progress], None]) -> str:
        """Returns a sentence if the record cannot be written. That must not stop the lab."""
        try:
            if self._progress:
                change(self._progress)
        except (LabError, OSError) as error:
            return f"This was not saved in your progress. {error}"
        return ""


def comparison(
    prompt: Prompt, answer: Value | None, result: Value | None, note: str = "", *, stored: bool
) -> Panel:
    gave, lines = f"run gave {prompt.shown(result)}.", [prompt.summary, note]
    if not (as_assumed := prompt.agrees(prompt.expected, result)):
        lines[0] = (
            f"{DIFFERS}, which is {prompt.shown(prompt.expected)}. If you changed a setting or a "
            "DAG, that may be the cause. To check, run the set-up cell and this section unchanged."
            f"\nThe explanation is for the result that the text assumes: {prompt.summary}"
        )
    if answer is None:
        heading = f"The {gave}" if stored else f"You made no prediction; the {gave}"
        return Panel(heading, "\n".join(filter(None, lines)), BLUE if as_assumed else ORANGE)
    right = prompt.agrees(answer, result)
    first = "Your prediction was right." if right else prompt.why_line(answer)
    return Panel(
        f"You said {prompt.shown(answer)}; the {gave}",
        "\n".join(filter(None, [first, *lines])),
        GREEN if right and as_assumed else ORANGE,
    )
