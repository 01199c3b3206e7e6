"""The four kinds of exercise. Each knows what an answer to it is, and how to check one."""

import ast
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real

from labkit._course import notebooks
from labkit._course.checking import judging
from labkit._course.checking.check_context import CheckContext
from labkit._course.verdict import NotYet, Verdict
from labkit._errors import LabError
from labkit._evidence.record import Record

MAX_ANSWER = 10_000
_WAIVER = re.compile(r"#\s*guardrails.*")


@dataclass(frozen=True, kw_only=True)
class Exercise(ABC):
    name: str
    #: Shown on passing, since one can pass by luck.
    lesson: str
    hints: tuple[str, ...]
    #: An estimate of the time to solve it, apart from reading its text.
    minutes: int = 7

    @abstractmethod
    def check(self, context: CheckContext, answer: object, *, force: bool) -> Verdict:
        """Unless `force` is set, an answer that is still the starter is not run."""

    def all_hints(self, context: CheckContext) -> Sequence[str]:
        return self.hints

    def solution(self, context: CheckContext) -> str:
        """One right answer, as Markdown."""
        return "\n\n".join(
            f"```python\n{cell.source}\n```" if cell.cell_type == "code" else cell.source
            for cell in notebooks.marked(context.entry, notebooks.ANSWER, self.name)
        )

    def _verdict(self, context: CheckContext, procedure: Callable[[], str]) -> Verdict:
        return context.verdict(self.name, lambda: f"{procedure()}\n{self.lesson}")

    def _untouched(self, step: str = "Edit the cells above, run them") -> Verdict:
        message = (
            "You have not changed the starter, so nothing was run. "
            f'{step}, and check again. For help, run `lab.hint("{self.name}")`.'
        )
        return Verdict(self.name, "not attempted", message)

    def _require_no_answer(self, answer: object) -> None:
        if answer is not None:
            raise LabError(f"{self.name} is judged by a run of your DAG, and takes no `answer`.")


@dataclass(frozen=True, kw_only=True)
class DagExercise(Exercise):
    """The answer is a DAG that the learner has saved, and the sizes of its pools."""

    dag_id: str
    #: Runs that DAG and calls a judge. Returns what was seen, if it passes.
    procedure: Callable[[CheckContext], str]
    #: The pools that matter, as the starter leaves them. None means that there is no such pool.
    starter_pools: Mapping[str, int | None] = field(default_factory=dict)

    def check(self, context: CheckContext, answer: object, *, force: bool) -> Verdict:
        self._require_no_answer(answer)
        with context.working():
            if self.dag_id in context.dag_files.rejected:
                message = f"The `%%dag {self.dag_id}` cell did not load. Correct it first."
                return Verdict(self.name, "not yet", message)
            if self.dag_id not in context.dag_files.sources:
                message = (
                    f"The DAG {self.dag_id} has not been saved. Run a cell whose first line is "
                    f"`%%dag {self.dag_id}`, then check again."
                )
                return Verdict(self.name, "not attempted", message)
            if not force and self._is_starter(context):
                return self._untouched()
            return self._verdict(context, lambda: self.procedure(context))

    def _is_starter(self, context: CheckContext) -> bool:
        cells = notebooks.marked(context.entry, notebooks.STARTER, self.name)
        if (starter := notebooks.dag_sources(cells).get(self.dag_id)) is None:
            return False  # the exercise starts from an empty cell
        # No starter has include_deferred, so a pool that does has been worked on.
        pools = context.rows("SELECT pool, slots, include_deferred FROM slot_pool")
        sizes = {pool: "changed" if deferred else slots for pool, slots, deferred in pools}
        return _same_code(starter, context.dag_files.sources[self.dag_id]) and all(
            sizes.get(pool) == slots for pool, slots in self.starter_pools.items()
        )


@dataclass(frozen=True, kw_only=True)
class TextExercise(Exercise):
    """The answer is a text: a query, an expression or a configuration file."""

    #: Uses the text on the stack and calls a judge. Returns what was seen, if it passes.
    procedure: Callable[[CheckContext, str], str]

    def check(self, context: CheckContext, answer: object, *, force: bool) -> Verdict:
        text = self.require_form(answer)
        starter = notebooks.assigned(context.entry, notebooks.STARTER, self.name)
        if not force and text.split() == starter.split():
            return self._untouched()
        return self._verdict(context, lambda: self.procedure(context, text))

    def require_form(self, answer: object) -> str:
        if not isinstance(answer, str) or not answer.strip() or len(answer) > MAX_ANSWER:
            raise LabError(f"`answer` must be a string of 1 to {MAX_ANSWER:,} characters.")
        return answer.removeprefix("\ufeff")


@dataclass(frozen=True, kw_only=True)
class Question(Exercise):
    """The answer is a prediction. The check runs a DAG of its own, once."""

    #: Makes the run that decides.
    procedure: Callable[[CheckContext], object]
    #: The true figures, from that run's record. An answer has the keys of the starter.
    figures: Callable[[Record], Mapping[str, float]]

    def check(self, context: CheckContext, answer: object, *, force: bool) -> Verdict:
        starter = notebooks.assigned(context.entry, notebooks.STARTER, self.name)
        guess = _numbers(answer, list(starter))
        if not force and guess == starter:
            return self._untouched()

        def decide() -> str:
            experiment = context.once(self.name, self.procedure)
            return self.judge(judging.trusted(experiment.record()), guess)

        return replace(self._verdict(context, decide), run=context.run_made_once(self.name))

    def judge(self, record: Record, guess: Mapping[str, float]) -> str:
        figures = self.figures(record)
        if wrong := [f"`{key}`" for key in figures if guess[key] != figures[key]]:
            raise NotYet(
                seen=f"the run gave a different number for {', '.join(wrong)}.",
                wanted="the numbers that the run gave. Work them out again before you look at it.",
            )
        return f"The run agrees: {', '.join(f'{k} = {v:g}' for k, v in figures.items())}."


@dataclass(frozen=True, kw_only=True)
class Repair(Exercise):
    """The answer is an incident's folder. Each of its faults adds a hint."""

    #: Deploys the files, by path, runs them and calls a judge. Returns what was seen, if they pass.
    procedure: Callable[[CheckContext, Mapping[str, str]], str]

    def check(self, context: CheckContext, answer: object, *, force: bool) -> Verdict:
        self._require_no_answer(answer)
        folder = context.require_incident()
        files = folder.files()
        if not force and files == folder.inherited():
            return self._untouched(f"Edit and save the files in {folder.path.name}")
        return self._verdict(context, lambda: self.procedure(context, files))

    def all_hints(self, context: CheckContext) -> Sequence[str]:
        return [*self.hints, *(fault.hint for fault in context.require_incident().faults)]

    def solution(self, context: CheckContext) -> str:
        return context.require_incident().postmortem()


def _numbers(answer: object, keys: Sequence[str]) -> Mapping[str, float]:
    if (
        not isinstance(answer, Mapping)
        or set(answer) != set(keys)
        or not all(isinstance(value, Real) for value in answer.values())
    ):
        listed = ", ".join(map(repr, keys))
        raise LabError(f"`answer` must be a dictionary with a number for each of {listed}.")
    return answer


def _same_code(first: str, second: str) -> bool:
    """Layout and comments aside, unless those are waivers."""
    if _WAIVER.findall(first) != _WAIVER.findall(second):
        return False
    try:
        return ast.dump(ast.parse(first)) == ast.dump(ast.parse(second))
    except SyntaxError:  # the stack's Python accepted it, and may be newer than this one
        return False
