"""Finds the place in the user's files at which a DAG, a task or a connection was made."""

import inspect
import os
import traceback
from collections.abc import Iterable, Sequence
from pathlib import Path
from traceback import StackSummary
from typing import Any

from dag_guardrails._findings import Place


def is_installed(path: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def absolute(filename: str | Path) -> Path:
    """Links are kept, because Airflow lists a linked file under the link's name."""
    return Path(os.path.normpath(Path(filename).absolute()))


def is_inside(filename: str, folders: Iterable[Path]) -> bool:
    """A virtual environment may lie inside the folder, or the folder inside one."""
    path = absolute(filename)
    return any(
        path.is_relative_to(folder) and not is_installed(path.relative_to(folder))
        for folder in folders
    )


def current_stack() -> StackSummary:
    """The innermost call comes first."""
    return StackSummary.extract(traceback.walk_stack(inspect.currentframe()), lookup_lines=False)


class Origins:
    """Airflow gives a DAG to every file that imports it. Here it belongs to its maker."""

    def __init__(self, dag_class: Any, folders: Sequence[Path]) -> None:
        self._folders = folders
        #: By id(). Each DAG is kept beside its stack, so that no other object can take its id.
        self._dags: dict[int, tuple[Any, StackSummary]] = {}
        self._tasks: dict[tuple[int, str], StackSummary] = {}
        add_task = dag_class.add_task

        def make_and_note(kind: type, *_: object, **__: object) -> Any:
            dag: Any = object.__new__(kind)
            self._dags[id(dag)] = dag, current_stack()
            return dag

        def add_and_note(dag: Any, task: Any) -> Any:
            self._tasks.setdefault((id(dag), task.task_id), current_stack())
            return add_task(dag, task)

        # Not __init__, which takes the DAG's folder from the frame that calls it.
        dag_class.__new__ = staticmethod(make_and_note)
        dag_class.add_task = add_and_note
        # Airflow collects a file's DAGs in a set, which would hide one of two that look alike.
        dag_class.__hash__ = object.__hash__

    def clear(self) -> None:
        self._dags.clear()
        self._tasks.clear()

    def of_dag(self, dag: Any) -> Place:
        _, stack = self._dags.get(id(dag), (dag, StackSummary()))
        return self._in_running_module(stack, dag.fileloc)

    def of_task(self, dag: Any, task: Any) -> Place:
        stack = self._tasks.get((id(dag), task.task_id), StackSummary())
        return self._in_running_module(stack, dag.fileloc)

    def of_call(self, stack: StackSummary) -> Place | None:
        places = ((f.filename, f.lineno) for f in stack if self._is_the_users(f.filename))
        return next(places, None)

    def _in_running_module(self, stack: StackSummary, default: str) -> Place:
        """In the file whose top-level code was running, which may have called a factory."""
        modules = (f.filename for f in stack if f.name == "<module>")
        file = next((each for each in modules if self._is_the_users(each)), default)
        return str(absolute(file)), next((f.lineno for f in stack if f.filename == file), None)

    def _is_the_users(self, filename: str) -> bool:
        # Code from exec or a frozen module has a name such as <string>.
        return not filename.startswith("<") and is_inside(filename, self._folders)
