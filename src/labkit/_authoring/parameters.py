"""What an instructor may change in a demo, and the reading of what they typed."""

import ast
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from nbformat import NotebookNode
from papermill.translators import PythonTranslator

from labkit._errors import LabError

Value = int | list[int]
MAX_VALUES = 8


@dataclass(frozen=True)
class Parameter:
    name: str
    default: Value
    meaning: str
    #: The least and the most, of a number or of each item of a list.
    bounds: Sequence[int]

    def read(self, text: str) -> Value | None:
        """None, unless `text` is a value that this parameter allows."""
        items = text.strip(" []").split(",") if isinstance(self.default, list) else [text]
        if len(items) > MAX_VALUES or not all(re.fullmatch(r" *-?\d{1,9} *", n) for n in items):
            return None
        numbers = sorted({int(item) for item in items})
        if numbers[0] < self.bounds[0] or numbers[-1] > self.bounds[1]:
            return None
        return numbers if isinstance(self.default, list) else numbers[0]

    def __str__(self) -> str:
        allowed = f"{self.bounds[0]} to {self.bounds[1]}"
        if isinstance(self.default, list):
            allowed = f"up to {MAX_VALUES} numbers with commas, each {allowed}"
        meaning = f": {self.meaning}" if self.meaning else ""
        return f"  {self.name} ({allowed}; default {self.default}){meaning}"


def is_declaration(cell: NotebookNode) -> bool:
    return "parameters" in cell.metadata.get("tags", ())


def declared(cells: Iterable[NotebookNode], ranges: Mapping[str, Sequence[int]]) -> list[Parameter]:
    """One without a range is for someone at the notebook, and not for a demo."""
    return [
        Parameter(each.name, ast.literal_eval(each.default), each.help, ranges[each.name])
        for cell in filter(is_declaration, cells)
        for each in PythonTranslator.inspect(cell)
        if each.name in ranges
    ]


def choose(known: Sequence[Parameter], typed: Iterable[tuple[str, str]]) -> dict[str, Value]:
    by_name = {each.name.lower(): each for each in known}
    chosen: dict[str, Value] = {}
    for name, text in typed:
        if (parameter := by_name.get(name.strip().lower())) is None:
            raise refusal(f"There is no parameter {name!r}.", known)
        if parameter.name in chosen:
            raise refusal(f"{parameter.name} is given twice.", known)
        if (value := parameter.read(text)) is None:
            raise refusal(f"{parameter.name} cannot be {text!r}.", known)
        chosen[parameter.name] = value
    return chosen


def refusal(cause: str, known: Sequence[Parameter]) -> LabError:
    return LabError("\n".join([f"{cause} Nothing was run. Choose from:", *map(str, known)]))
