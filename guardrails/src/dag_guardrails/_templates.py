"""How a task uses the dates of its run, in its templates and in its Python function."""

import inspect
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from dag_guardrails import _tasks

START, END = "data_interval_start", "data_interval_end"
_EXPRESSION = re.compile(r"\{\{[-+]?(.*?)[-+]?\}\}|\{%[-+]?(.*?)[-+]?%\}", re.DOTALL)
_NOT_CODE = re.compile(r"""'[^']*'|"[^"]*\"""")
#: With these, an expression can give another moment than the end that it names.
_MOVES = re.compile(r"[-+]|add|subtract|_of\b|replace|\bset\b|\b(at|on|next|previous)\(")
#: In SQL, a column that is compared with one end of the interval.
_BOUND = re.compile(
    r"""(?<![^\s(])(?P<column>[^\s<>(]+)\s*(?P<sign>[<>]=?)\s*(?P<cast>\w*)[\s(]*['"]?"""
    rf"\{{\{{(?P<before>[^}}]*)\b(?P<end>{START}|{END})\b(?P<after>[^}}]*)\}}\}}"
)
_MOVED_IN_SQL = re.compile(r"\}\}['\"]?\)?(::\w+)?\s+[-+]\s|\binterval\b|date_?(add|sub)", re.I)


def use_of_both_ends(task: _tasks.Task) -> Literal["range", "template", "function"] | None:
    """`range` is a comparison that selects nothing if the two ends are equal."""
    templates = [re.sub(r"(?s)\{#.*?#\}", "", text) for text in _templates(task)]
    expressions = [
        _NOT_CODE.sub("", found[1] or found[2] or "")
        for text in templates
        if "data_interval_" in text
        for found in _EXPRESSION.finditer(text)
    ]
    uses = [[each for each in expressions if re.search(rf"\b{n}\b", each)] for n in (START, END)]
    if all(uses):
        if any(_MOVES.search(each) for each in uses[0] + uses[1]):
            return None
        if any("data_interval_" in text and _MOVED_IN_SQL.search(text) for text in templates):
            return None
        return "range" if any(map(_is_strict_range, templates)) else "template"
    return "function" if {START, END} <= _context_parameters(task) else None


def _is_strict_range(text: str) -> bool:
    """Two columns, or two ends that are rounded differently, can still select rows."""
    bounds: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for found in _BOUND.finditer(text) if START in text else ():
        form = re.sub(r"\s", "", "|".join(found.group("column", "cast", "before", "after")))
        bounds[form].add((found["sign"], found["end"]))
    return any(
        {(low, START), (high, END)} <= each
        for each in bounds.values()
        for low, high in ((">=", "<"), (">", "<"), (">", "<="))
    )


def _templates(task: _tasks.Task) -> Iterator[str]:
    """Airflow has already replaced the name of a file, such as a .sql, with its text."""
    if _tasks.is_mapped(task):
        values = [task.partial_kwargs.get(name) for name in task.template_fields]
    else:
        values = [getattr(task, name, None) for name in task.template_fields]
    return _texts(values, seen=set())


def _texts(value: Any, seen: set[int]) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple | set) and id(value) not in seen:
        seen.add(id(value))
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(each, seen)


def _context_parameters(task: _tasks.Task) -> set[str]:
    """The parameters of the task's function that Airflow fills in from the run."""
    function = getattr(task, "python_callable", None)
    if not callable(function) or not inspect.isfunction(inner := inspect.unwrap(function)):
        return set()
    code = inner.__code__
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    if START not in names:
        return set()
    positional, named = (_tasks.setting(task, name) for name in ("op_args", "op_kwargs"))
    given = len(positional) if isinstance(positional, list | tuple) else 0
    return set(names[given:]) - set(named if isinstance(named, Mapping) else ())
