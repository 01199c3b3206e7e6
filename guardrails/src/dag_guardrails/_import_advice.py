"""Recognises the import errors that come from the check's surroundings, and not from the DAG."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from dag_guardrails._settings import Settings

#: Where repositories keep importable code, apart from their root.
_USUAL_FOLDERS = ("plugins", "src", "include")
_EXECUTOR = re.compile(
    r"UnknownExecutorException: .*?(?:specifies executor '|specified executor )([\w.:]+)"
)


def advice(traceback: str, file: str, settings: Settings) -> str | None:
    if executor := _EXECUTOR.search(traceback):
        return (
            f"The executor {executor[1]} is not configured where the check runs. Set "
            "AIRFLOW__CORE__EXECUTOR to the list of executors that your Airflow has, and install "
            "their providers."
        )
    if not (missing := re.findall(r"ModuleNotFoundError: No module named '([\w.]+)'", traceback)):
        return None
    module = missing[-1]
    if not (home := next((f for f in _folders(file, settings) if _has(f, module)), None)):
        return (
            f"If your Airflow has {module}, install it where the check runs, or add its folder to "
            "python-path. If it does not, correct the import."
        )
    name = os.path.relpath(home, settings.root)
    quoted = json.dumps(name, ensure_ascii=False)
    if home.name == "plugins":
        return (
            f"{module} is in the folder {name}. If that is your Airflow's plugins folder, set "
            f"plugins-folder = {quoted} in [tool.dag-guardrails], or pass --plugins-folder."
        )
    setting = "dags-folder = " + quoted if home.name == "dags" else f"python-path = [{quoted}]"
    return (
        f"{module} is in the folder `{name}`, which is not on the check's Python path. If your "
        f"Airflow imports from there, for example through PYTHONPATH, set {setting} in "
        "[tool.dag-guardrails], or pass --python-path."
    )


def _folders(file: str, settings: Settings) -> Iterator[Path]:
    """Upwards from the file, as far as the root of its repository."""
    for folder in Path(file).parents:
        yield from (folder, *(folder / name for name in _USUAL_FOLDERS))
        if (folder / ".git").exists():
            break
        if folder == settings.root and folder.name != "dags":
            break


def _has(folder: Path, module: str) -> bool:
    path = folder.joinpath(*module.split("."))
    # os.path never raises, not even in a folder that may not be read.
    is_module = os.path.isfile(f"{path}.py")  # noqa: PTH113
    return is_module or (os.path.isdir(path) and any(path.rglob("*.py")))  # noqa: PTH112
