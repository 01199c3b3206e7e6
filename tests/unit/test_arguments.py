"""An argument of the wrong type is refused by name, before the stack is touched."""

import inspect
from collections.abc import Mapping, Sequence
from datetime import timedelta

import pandas as pd
import pytest

import labkit
from labkit._arguments import mismatch

NUMBERS = pd.Series({"a": 1, "b": 2})
CLASSES = [
    getattr(labkit, name)
    for name in labkit.__all__
    if inspect.isclass(getattr(labkit, name)) and not name.endswith("Error")
]
PARAMETERS = [
    pytest.param(method, name, id=f"{cls.__name__}.{method.__name__}({name})")
    for cls in CLASSES
    for public, method in inspect.getmembers(cls, inspect.isfunction)
    if not public.startswith("_")
    for name in list(inspect.signature(method).parameters)[1:]
    # These take values of many types, and have checks of their own.
    if name not in ("answer", "json") and (public, name) != ("explain", "measured")
]


@pytest.mark.parametrize(("method", "name"), PARAMETERS)
def test_every_public_parameter_refuses_a_wrong_type(method, name):
    parameters = inspect.signature(method).parameters
    with pytest.raises(labkit.LabError, match=f"^`{name}` must be"):
        if parameters[name].kind is inspect.Parameter.VAR_POSITIONAL:
            method(None, object())
        else:
            method(None, **{name: object()})


@pytest.mark.parametrize(
    ("value", "annotation"),
    [
        (NUMBERS.sum(), int),
        (600.0, int),
        (NUMBERS.mean(), float),
        (NUMBERS.any(), bool),
        (pd.Timedelta("5s"), float | timedelta),
        (NUMBERS, Mapping[str, float]),
        (NUMBERS.index, Sequence[str] | None),
        (range(10**12), Sequence[int]),
    ],
)
def test_values_from_a_table_are_accepted(value, annotation):
    assert mismatch(value, annotation) is None


@pytest.mark.parametrize(
    ("value", "annotation", "words"),
    [
        (True, int, "must be a whole number, and True is of the type bool"),
        (2.5, int, "must be a whole number"),
        ("load", Sequence[str], "must be a list"),
        ({"a.py": b""}, Mapping[str, str], "the value for 'a.py' must be a string"),
        ({"a": [1, "2"]}, Mapping[str, list[int]], "each item must be a whole number"),
    ],
)
def test_a_mismatch_says_what_is_wanted(value, annotation, words):
    assert words in mismatch(value, annotation)
