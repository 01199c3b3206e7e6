"""Runs programs inside the stack. No shell reads what a learner has typed."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence

from labkit._control import stack_files
from labkit._errors import LabError
from labkit._stack.changes import Settings
from labkit._stack.runtime import Result
from labkit._stack.stack import Stack
from labkit._stack.steps import last_lines

MAX_VALUE = 1000
_LAUNCH = 'mkdir -p cli && cd cli && exec python -m services.launch "$0" "$@"'
#: A section's name can have a dot, as `common.io` does.
_SETTING = re.compile(r"(\w+\.){1,2}\w+", re.ASCII)
_QUIET = {"AIRFLOW__LOGGING__LOGGING_LEVEL": "ERROR"}


def settings(given: Mapping[str, object], *, also: Sequence[str] = ()) -> Settings:
    """Airflow's settings as the strings that it reads. Like Airflow, this ignores a name's case."""
    for key, value in given.items():
        if key not in also and not _SETTING.fullmatch(str(key)):
            raise LabError(f'{key!r} is not a setting. Write section.key, like "core.parallelism".')
        plain = isinstance(value, str | int | float) or hasattr(value, "item")
        if not plain or not str(value).isprintable() or len(str(value)) > MAX_VALUE:
            raise LabError(f"{key} must be a number, or one line of up to {MAX_VALUE} characters.")
    return {key.lower(): str(value) for key, value in given.items()}


def words(command: str) -> list[str]:
    try:
        return shlex.split(command) or [""]
    except ValueError as error:
        raise LabError(f"Cannot read the command: {error}. Check its quotes.") from None


def run(stack: Stack, service: str, command: Sequence[str], *, name: str = "") -> str:
    result = stack.runtime.execute(service, command, _QUIET)
    if result.exit_code != 0:
        raise LabError(f"`{name or shlex.join(command)}` failed:\n{last_lines(result.output)}")
    return result.output.strip()


def launch(stack: Stack, service: str, arguments: Sequence[str], *, name: str) -> str:
    """`arguments` are those of src/services/launch.py."""
    return run(stack, service, ["sh", "-c", _LAUNCH, *arguments], name=name)


def airflow(
    stack: Stack,
    command: str,
    files: Mapping[str, str],
    given: Mapping[str, object],
    *,
    service: str = stack_files.HOST,
    launcher: str = "cli",
) -> str:
    program, *arguments = words(command)
    if program != "airflow":
        raise LabError("lab.cli runs Airflow's own commands, like 'airflow pools list'.")
    for name, text in files.items():
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise LabError(f"{name!r} is not a plain file name, like 'pools.json'.")
        stack_files.write(stack, f"cli/{name}", text)
    stack_files.write(stack, f"lab/{launcher}.json", json.dumps(settings(given)))
    # The quick settings would hide a given one that has an old name.
    tuning = ["env", "STACK_TUNING=stock"] if given else []
    return run(stack, service, [*tuning, "sh", "-c", _LAUNCH, launcher, *arguments], name=command)


def airflow_as_typed(stack: Stack, arguments: Sequence[str]) -> Result:
    """With the scheduler's settings, so that a command sees the executor that is in use."""
    settings = stack.changes.settings("scheduler")
    stack_files.write(stack, "lab/cli.json", json.dumps(settings))
    command = ["sh", "-c", _LAUNCH, "cli", *arguments]
    return stack.runtime.execute(stack_files.HOST, command, _QUIET)
