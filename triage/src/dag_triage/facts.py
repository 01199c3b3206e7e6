"""The options through which the user supplies what a Viewer cannot see."""

import re
from collections.abc import Mapping, Sequence

from dag_triage.errors import TriageError
from dag_triage.model import ExecutorKind, Facts, TaskLimit, Worker


def from_options(
    executor: ExecutorKind | None,
    parallelism: int | None,
    workers: Sequence[str],
    task_limits: Mapping[TaskLimit, Sequence[str]],
) -> Facts:
    if workers and executor not in (None, "celery"):
        raise TriageError(f"--worker describes Celery, and --executor says {executor}. Drop one.")
    limits = {}
    for name, texts in task_limits.items():
        for text in texts:
            if not (found := re.fullmatch(r"\s*([^:\s]+):([^=\s]+)\s*=\s*(\d{1,9})\s*", text)):
                option = f"--{name.replace('_', '-')}"
                raise TriageError(f"{option} takes DAG_ID:TASK_ID=NUMBER, and not {text!r}.")
            limits[found[1], found[2], name] = int(found[3])
    return Facts(
        executor="celery" if workers else executor,
        parallelism=parallelism,
        workers=[_worker(text) for text in workers] or None,
        task_limits=limits,
    )


def _worker(text: str) -> Worker:
    names, _, processes = text.rpartition("=")
    queues = frozenset(name.strip() for name in names.split(","))
    if "" in queues or not re.fullmatch(r"\s*[1-9]\d{0,8}\s*", processes):
        raise TriageError(
            f"--worker takes queues and processes, like default,reports=16, and not {text!r}."
        )
    return Worker(queues, int(processes))
