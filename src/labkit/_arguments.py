"""Checks the arguments of public calls against their annotations, before anything changes."""

import functools
import inspect
import json
import reprlib
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from datetime import date, timedelta
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

import pandas as pd

from labkit._errors import LabError

Class = TypeVar("Class", bound=type)

_NAMES: dict[object, str] = {
    str: "a string",
    int: "a whole number",
    float: "a number",
    bool: "True or False",
    timedelta: "a timedelta",
    date: "a date or a datetime",
    NoneType: "None",
    Mapping: "a dictionary",
    Callable: "a function",
    **dict.fromkeys((Sequence, Iterable, list), "a list"),
}
_ADVICE = {
    "dag_ids": 'Name each DAG by its id, as in `lab.run("backfill")`.',
    "run": "lab.why takes a run, a DAG's id, or nothing for every unfinished run.",
    "table": "lab.plot takes a DataFrame.",
    "services": 'Give a dictionary, like {"scheduler": {"core.parallelism": 8}, "redis": {}}.',
    "slots": "That is not a size for a pool.",
}


def checked(cls: Class) -> Class:
    """Make each public method raise a LabError for an argument of the wrong type."""
    for name, member in list(vars(cls).items()):
        if inspect.isfunction(member) and not name.startswith("_"):
            setattr(cls, name, _checking(member))
    return cls


def require_json(name: str, value: object) -> None:
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise LabError(
            f"`{name}` must be JSON: plain numbers, strings, lists and dictionaries. {error}."
        ) from None


def _checking(method: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(method)

    @functools.wraps(method)
    def call(*arguments: Any, **options: Any) -> Any:
        for name, given in signature.bind_partial(*arguments, **options).arguments.items():
            parameter = signature.parameters[name]
            for value in given if parameter.kind is parameter.VAR_POSITIONAL else [given]:
                if problem := mismatch(value, parameter.annotation):
                    raise LabError(f"`{name}`{problem} {_ADVICE.get(name, '')}".strip())
        return method(*arguments, **options)

    return call


def mismatch(value: object, annotation: Any) -> str | None:
    """What is wrong with `value`, as the rest of a sentence that begins with its name."""
    is_union = get_origin(annotation) in (Union, UnionType)
    choices = get_args(annotation) if is_union else (annotation,)
    fitting = [each for each in choices if _is_of_kind(value, get_origin(each) or each)]
    if not fitting:
        wanted = " or ".join(dict.fromkeys(map(_name, choices)))
        return f" must be {wanted}, and {_shown(value)} is of the type {type(value).__name__}."
    for label, member, member_annotation in _members(value, fitting[0]):
        if problem := mismatch(member, member_annotation):
            return f": {label}{problem}"
    return None


def _is_of_kind(value: Any, kind: Any) -> bool:
    """NumPy's and pandas's values count too, since a notebook takes many from tables."""
    if kind in (Any, inspect.Parameter.empty):
        return True
    if kind is bool:
        return isinstance(value, Integral) or pd.api.types.is_bool(value)
    if kind in (int, float):
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        return is_number and (kind is float or isinstance(value, Integral) or value % 1 == 0)
    if kind is Mapping:
        return isinstance(value, Mapping | pd.Series)
    if kind in (Sequence, list, Iterable):
        is_text_or_dictionary = isinstance(value, str | bytes | Mapping)
        return isinstance(value, Iterable if kind is Iterable else Collection) and (
            not is_text_or_dictionary
        )
    return isinstance(value, str if kind is Literal else kind)


def _members(value: Any, annotation: Any) -> Iterable[tuple[str, object, Any]]:
    kind, inner = get_origin(annotation), get_args(annotation)
    if kind is Mapping:
        for key, each in value.items():
            yield "a key", key, inner[0]
            yield f"the value for {_shown(key)}", each, inner[1]
    elif kind in (Sequence, list, Iterable) and isinstance(value, Collection):
        # A range can be very long, and holds only whole numbers.
        for each in value[:1] if isinstance(value, range) else value:
            yield "each item", each, inner[0]


def _name(annotation: Any) -> str:
    kind = get_origin(annotation) or annotation
    return "a string" if kind is Literal else _NAMES.get(kind, f"a {kind.__name__}")


def _shown(value: object) -> str:
    return reprlib.repr(value) if isinstance(value, Hashable | list | dict) else "the value"
