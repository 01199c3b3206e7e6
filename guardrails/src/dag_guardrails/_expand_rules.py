"""The rules about how many task instances a mapping makes."""

import math
from collections.abc import Iterator, Mapping, Sized
from typing import Any, NamedTuple

from dag_guardrails import _tasks
from dag_guardrails._findings import Problem
from dag_guardrails._pools import DEFAULT_POOL
from dag_guardrails._settings import Settings


class Length(NamedTuple):
    most: int
    #: False if it is decided at run time, and `most` is only the worst case.
    known: bool


def problems(task: _tasks.Task, settings: Settings) -> Iterator[Problem]:
    axes = _axes(task)
    total, known = _product(axes)
    if total > 1 and "uncapped-mapping" in settings.rules and _has_no_cap(task):
        yield Problem(
            "uncapped-mapping",
            "The task is mapped, and has no pool and no cap. So its instances start together, in "
            "every active run, and only Airflow's general limits apply to their load. Put it in a "
            "pool, or set max_active_tis_per_dag.",
            "warning",
        )
    if total <= settings.max_expand:
        return
    arithmetic = " × ".join(
        f"{'' if length.known else 'up to '}{length.most:,} ({name})" for name, length in axes
    )
    if known:
        yield Problem(
            "expand-too-large",
            f"The mapping makes {arithmetic} = {total:,} task instances, and the limit is "
            f"{settings.max_expand:,}. That many rows will slow down Airflow for other DAGs too. "
            "Map over batches, or over one list of the pairs that you need.",
        )
    elif len(axes) > 1:
        yield Problem(
            "expand-unbounded",
            f"The mapping can make {arithmetic} = {total:,} task instances, which would slow down "
            "Airflow for other DAGs too. max_map_length limits each list, but not the product of "
            "their lengths. "
            "Build one list in a task, limit it with dag_guardrails.capped, and use expand_kwargs.",
        )


def _has_no_cap(task: _tasks.Task) -> bool:
    """A short list is no cap, because the instances of several runs add up."""
    from airflow.configuration import conf

    caps = ("max_active_tis_per_dag", "max_active_tis_per_dagrun")
    return (
        task.pool == DEFAULT_POOL
        and _tasks.does_work(task)
        and not any(_tasks.setting(task, name) for name in caps)
        and task.dag.max_active_tasks >= conf.getint("core", "max_active_tasks_per_dag")
    )


def _axes(task: _tasks.Task) -> list[tuple[str, Length]]:
    """Those of the task's own mapping, and of each mapped group around it."""
    inputs = [group._expand_input for group in task.iter_mapped_task_groups()]  # noqa: SLF001
    if _tasks.is_mapped(task):
        inputs.append(getattr(task, "op_kwargs_expand_input", task.expand_input))
    axes = []
    for each in inputs:
        named = each.value if isinstance(each.value, Mapping) else {"expand_kwargs": each.value}
        axes += [(name, _length(values)) for name, values in named.items()]
    return axes


def _product(axes: list[tuple[str, Length]]) -> Length:
    lengths = [length for _, length in axes]
    return Length(math.prod(n.most for n in lengths), all(n.known for n in lengths))


def _length(values: Any) -> Length:
    from airflow.configuration import conf

    kind = type(values).__name__
    if kind == "MapXComArg":
        return _length(values.arg)
    if kind in ("ZipXComArg", "ConcatXComArg"):
        parts = [_length(each) for each in values.args]
        padded = kind == "ZipXComArg" and type(values.fillvalue).__name__ != "ArgNotSet"
        combine = sum if kind == "ConcatXComArg" else max if padded else min
        return Length(combine([part.most for part in parts]), all(part.known for part in parts))
    if kind == "PlainXComArg" and (upstream := _axes(values.operator)):
        # A mapped task gives one result for each of its instances.
        return _product(upstream)
    if not kind.endswith("XComArg") and isinstance(values, Sized):
        return Length(len(values), known=True)
    return Length(conf.getint("core", "max_map_length"), known=False)
