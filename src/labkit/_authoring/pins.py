"""The files that pin each environment, and the one line that sets Airflow's version."""

import re
import subprocess
import sys
from pathlib import Path

from labkit._errors import LabError
from labkit._stack.steps import last_lines

NEWEST = "newest"
_STACK = "docker/requirements.in"
#: If it is there, jsonschema imports it, which costs each kernel 2 to 3 s. It checks IRIs, and
#: no schema of Jupyter's has one.
_SLOW_AND_UNUSED = "--no-emit-package=rfc3987-syntax"
#: The arguments that make each lock.
_SOURCES = {
    "docker/requirements.txt": [_STACK],
    "requirements.txt": ["pyproject.toml", "--extra", "test", _SLOW_AND_UNUSED],
    "docker/airflow2/requirements.txt": ["docker/airflow2/requirements.in"],
    "tests/guardrails/airflow-2.10.txt": ["tests/guardrails/airflow-2.10.in"],
}
_PIN = re.compile(r"^(apache-airflow(?:\[\w+\])?)[=>]=(\S+)", re.MULTILINE)


def airflow_version(root: Path) -> str:
    return str(_PIN.findall((root / "docker/requirements.txt").read_text("utf-8"))[0][1])


def refresh(root: Path, airflow: str | None) -> None:
    """Pins stay unless they have to move. After a failure, every file is as it was."""
    if airflow is not None and not re.fullmatch(rf"{NEWEST}|[3-9]\.\d+\.\d+(\w+)?", airflow):
        raise LabError(
            f"{airflow!r} is not a release of Airflow 3 or later. "
            f"Give all three numbers, as in {airflow_version(root)}, or `{NEWEST}`."
        )
    before = {root / name: (root / name).read_bytes() for name in (_STACK, *_SOURCES)}
    try:
        if airflow is not None:
            _pin(root, f">={airflow_version(root)}" if airflow == NEWEST else f"=={airflow}")
            _compile(root, "docker/requirements.txt", "--upgrade-package", "apache-airflow")
            _pin(root, f"=={airflow_version(root)}")
        for lock in _SOURCES:
            _compile(root, lock)
    except BaseException:
        for path, content in before.items():
            path.write_bytes(content)
        raise


def _pin(root: Path, specifier: str) -> None:
    text = (root / _STACK).read_text("utf-8")
    (root / _STACK).write_text(_PIN.sub(rf"\g<1>{specifier}", text), "utf-8")


def _compile(root: Path, lock: str, *more: str) -> None:
    options = ["--universal", "--python-version", "3.11", "--no-header", "--no-annotate", *more]
    command = [sys.executable, "-m", "uv", "pip", "compile", *options, *_SOURCES[lock], "-o", lock]
    finished = subprocess.run(command, cwd=root, capture_output=True, text=True)
    if finished.returncode != 0:
        raise LabError(
            f"{lock} cannot be resolved, and no file was changed:\n{last_lines(finished.stderr)}\n"
            f"Check that the release exists, and the limits in {_SOURCES[lock][0]}."
        )
