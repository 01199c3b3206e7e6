"""Finds the place in the user's files at which a DAG, a task or a connection was made."""

import functools
import importlib
import inspect
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dag_guardrails._findings import Place, Related

#: Each call's file, line and function. The innermost comes first.
Stack = Sequence[tuple[str, int, str]]
_OUR_FOLDER = str(Path(__file__).parent) + os.sep


def is_installed(path: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def absolute(filename: str | Path) -> Path:
    """Links are kept, because Airflow lists a linked file under the link's name."""
    return Path(os.path.normpath(Path(filename).absolute()))


def is_inside(filename: str, folders: Iterable[Path]) -> bool:
    """A virtual environment may lie inside the folder, or the folder inside one."""
    path = absolute(filename)
    return not filename.startswith(_OUR_FOLDER) and any(
        path.is_relative_to(folder) and not is_installed(path.relative_to(folder))
        for folder in folders
    )


def current_stack() -> Stack:
    """The module traceback would look at each file on disk, and this runs for every task."""
    stack, frame = [], inspect.currentframe()
    while frame:
        stack.append((frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name))
        frame = frame.f_back
    return stack


class _Made(NamedTuple):
    #: Kept, so that no other object can take its id.
    dag: Any
    stack: Stack
    arguments: Mapping[str, object]


class Origins:
    """Airflow gives a DAG to every file that imports it. Here it belongs to its maker."""

    def __init__(self, dag_class: Any, folders: Sequence[Path]) -> None:
        #: By id().
        self._dags: dict[int, _Made] = {}
        self._tasks: dict[tuple[int, str], Stack] = {}
        #: Each function under Airflow 2's @dag, with the arguments of that decorator.
        self._decorated: list[tuple[object, Mapping[str, object]]] = []
        add_task = dag_class.add_task

        @functools.cache
        def users_file(filename: str) -> str | None:
            # Code from exec or a frozen module has a name such as <string>.
            is_the_users = not filename.startswith("<") and is_inside(filename, folders)
            return str(absolute(filename)) if is_the_users else None

        def make_and_note(kind: type, *_: object, **arguments: object) -> Any:
            dag: Any = object.__new__(kind)
            caller = sys._getframe(1)  # noqa: SLF001
            # In Airflow 2's decorator, `f` is the decorated function.
            function = caller.f_locals.get("f") if caller.f_code.co_name == "factory" else None
            given = next((kept for each, kept in self._decorated if each is function), arguments)
            self._dags[id(dag)] = _Made(dag, current_stack(), given)
            return dag

        def add_and_note(dag: Any, task: Any) -> Any:
            if (key := (id(dag), task.task_id)) not in self._tasks:
                self._tasks[key] = current_stack()
            return add_task(dag, task)

        self._users_file = users_file
        # Not __init__, which takes the DAG's folder from the frame that calls it.
        dag_class.__new__ = staticmethod(make_and_note)
        dag_class.add_task = add_and_note
        # Airflow collects a file's DAGs in a set, which would hide one of two that look alike.
        dag_class.__hash__ = object.__hash__

    def watch_decorator(self) -> None:
        """Airflow 2's @dag passes every argument to the DAG, also those that were left out."""
        modules: list[Any] = [
            importlib.import_module(name) for name in ("airflow.models.dag", "airflow.decorators")
        ]
        original = modules[0].dag

        @functools.wraps(original)
        def dag(*positional: object, **arguments: object) -> Callable[[object], object]:
            decorate = original(*positional, **arguments)

            def decorate_and_note(function: object) -> object:
                self._decorated.insert(0, (function, arguments))
                return decorate(function)

            return decorate_and_note

        for module in modules:
            module.dag = dag

    def clear(self) -> None:
        self._dags.clear()
        self._tasks.clear()

    def arguments(self, dag: Any) -> Mapping[str, object]:
        """What its author passed by name. The DAG itself does not tell these from defaults."""
        return self._dags[id(dag)].arguments if id(dag) in self._dags else {}

    def of(self, dag: Any, task: Any = None) -> Place:
        """In the file whose top-level code was running, with the factory that it called, if any."""
        if task is not None:
            stack = self._tasks.get((id(dag), task.task_id), ())
        else:
            stack = self._dags[id(dag)].stack if id(dag) in self._dags else ()
        calls = self._up_to_a_module(stack)
        file = calls[-1][0] if calls and calls[-1][2] == "<module>" else str(absolute(dag.fileloc))
        line = next((line for name, line, _ in calls if name == file), None)
        # The user's own operator class calls Airflow from __init__, which is not the line to edit.
        maker = next((call for call in calls if call[2] not in ("__init__", "__new__")), None)
        made_at = Related("made at", *maker[:2]) if maker and maker[0] != file else None
        return Place(file, line, made_at)

    def of_call(self, stack: Stack) -> Place | None:
        """In the file that made the call, at a line that tells it from the file's other calls."""
        if not (calls := self._up_to_a_module(stack)):
            return None
        (file, line, _), (outer_file, outer_line, _) = calls[0], calls[-1]
        if file != outer_file:
            return Place(file, line, Related("called from", outer_file, outer_line))
        return Place(
            file, outer_line, Related("made at", file, line) if line != outer_line else None
        )

    def _up_to_a_module(self, stack: Stack) -> Stack:
        """The user's calls, as far as the top-level code that began them."""
        calls = []
        for filename, line, function in stack:
            if file := self._users_file(filename):
                calls.append((file, line, function))
                if function == "<module>":
                    break
        return calls
