"""Loads the checks in a lab's folder."""

import functools
import importlib.util
import sys
from types import ModuleType

from labkit._course.exercise import Exercise
from labkit._course.manifest import Entry
from labkit._errors import LabError
from labkit._stack.workspace import MANIFEST


@functools.cache
def checks(lab: Entry) -> ModuleType:
    if not lab.checks.is_file():
        raise LabError(f"Lab {lab.number} has no {lab.checks.relative_to(lab.root)}. Write it.")
    # A name that begins with a digit cannot stand in an import statement.
    spec = importlib.util.spec_from_file_location(f"lessons.{lab.stem}.checks", lab.checks)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def exercises(lab: Entry) -> dict[str, Exercise]:
    found = {exercise.name: exercise for exercise in checks(lab).EXERCISES}
    if sorted(found) != sorted(lab.exercises):
        raise LabError(
            f"{MANIFEST} gives lab {lab.number} the exercises {lab.exercises}, and its "
            f"{lab.checks.name} has {list(found)}. Make the two lists the same."
        )
    return found
