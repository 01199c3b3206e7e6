"""The rules about how long a sensor waits, and what it holds meanwhile."""

from collections.abc import Iterator
from datetime import timedelta

from dag_guardrails import _tasks
from dag_guardrails._findings import Problem
from dag_guardrails._settings import Settings

WEEK = timedelta(days=7).total_seconds()
#: These wait for a point in time, which always arrives.
_CLOCKS = {"DateTimeSensor", "TimeDeltaSensor", "TimeSensor", "TimeSensorAsync", "WaitSensor"}


def problems(task: _tasks.Task, settings: Settings) -> Iterator[Problem]:
    from airflow.configuration import conf

    if not _tasks.is_sensor(task):
        return
    mode = "deferrable" if _tasks.defers(task) else _tasks.setting(task, "mode")
    timeout, run_limit, delta, time_to_wait, interval = (
        _tasks.seconds(_tasks.setting(task, name))
        for name in ("timeout", "execution_timeout", "delta", "time_to_wait", "poke_interval")
    )
    if timeout is None:
        timeout = conf.getfloat("sensors", "default_timeout")
    # Airflow 2 also applies execution_timeout to the time that a task is deferred.
    limit_counts = mode == "poke" or (mode == "deferrable" and _tasks.on_airflow_2())
    limits = [timeout, run_limit if limit_counts else None, _tasks.seconds(task.dag.dagrun_timeout)]
    wait = min(each for each in [*limits, delta, time_to_wait] if each is not None)
    unbounded = wait == timeout == WEEK and not _tasks.class_names(task) & _CLOCKS
    if unbounded:
        yield Problem(
            "sensor-no-timeout",
            f"Nothing ends this sensor's wait in {mode} mode for seven days, so nobody will be "
            "told that it is late. Set timeout to the deadline.",
        )
    # A limit that ends before the second poke is plainly for one poke, and not the deadline.
    for_one_poke = not unbounded and (run_limit or 0) < (interval or 0)
    if run_limit is not None and not limit_counts and run_limit < wait and not for_one_poke:
        yield Problem(
            "sensor-ineffective-timeout",
            f"In {mode} mode, execution_timeout ({_words(run_limit)}) limits only the "
            f"time in a worker process, so the sensor can wait for {_words(wait)}. Put the "
            "deadline in timeout.",
            # Beside a real timeout, it may be meant for a poke that hangs.
            "error" if unbounded else "warning",
        )
    if mode == "poke" and wait > settings.max_poke_seconds:
        yield Problem(
            "sensor-holds-slot",
            f"In poke mode, the sensor can hold a worker process and a pool slot for up to "
            f'{_words(wait)}. Use mode="reschedule" or deferrable=True.',
            "warning",
        )


def _words(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:g} seconds"
