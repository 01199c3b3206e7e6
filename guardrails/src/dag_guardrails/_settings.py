"""The table [tool.dag-guardrails] of pyproject.toml."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from dag_guardrails import _pools
from dag_guardrails._findings import ALWAYS_ON, LABS, GuardrailsError
from dag_guardrails._suggestions import suggestion

StrPath = str | PathLike[str]

_DEFAULTS: dict[str, Any] = {
    "pools": "",
    "dags-folder": "",
    "select": list(LABS),
    "ignore": [],
    "strict": False,
    "max-expand": 1024,
    "max-poke-seconds": 600,
    "pool-name": "[a-z0-9]+(_[a-z0-9]+){2,}",
}
#: The type of each setting. parse-timeout has no default, so that Airflow's own limits apply.
_TYPES = {key: type(value) for key, value in _DEFAULTS.items()} | {"parse-timeout": int}
_KINDS = {str: "a string", list: "a list", bool: "true or false", int: "a whole number above 0"}


@dataclass(frozen=True)
class Settings:
    #: None if there is no pools file.
    pools: Mapping[str, _pools.Pool] | None
    dags_folder: Path | None
    rules: frozenset[str]
    strict: bool
    max_expand: int
    max_poke_seconds: int
    parse_timeout: int | None
    pool_name: re.Pattern[str]


def nearest_config(start: Path) -> Path | None:
    """The first pyproject.toml with our table, from `start` upwards."""
    files = (folder / "pyproject.toml" for folder in [start, *start.parents])
    return next((file for file in files if file.is_file() and _table(file) is not None), None)


def load(
    config: StrPath | None, *, pools: StrPath | None, max_expand: int | None, strict: bool | None
) -> Settings:
    """The arguments override the file, whose paths are relative to itself."""
    table = _table(Path(config)) if config else {}
    if table is None:
        raise GuardrailsError(f"{config} has no table [tool.dag-guardrails]. Add one.")
    given: dict[str, Any] = {"max-expand": max_expand, "strict": strict}
    values = _DEFAULTS | table | {key: value for key, value in given.items() if value is not None}
    for key, value in values.items():
        require_known(key, _TYPES, f"{config}: there is no setting")
        kind = _TYPES[key]
        if type(value) is not kind or (kind is int and value < 1):
            raise GuardrailsError(f"{key} must be {_KINDS[kind]}, not {value!r}.")
    for rule in values["select"] + values["ignore"]:
        require_known(rule, LABS, f"{config}: there is no rule")
    try:
        pool_name = re.compile(values["pool-name"])
    except re.error as error:
        raise GuardrailsError(
            f"pool-name in {config} is not a regular expression: {error}."
        ) from None
    folder = Path(config or "").resolve().parent
    pools = pools or (values["pools"] and folder / values["pools"])
    return Settings(
        pools=_pools.read(Path(pools)) if pools else None,
        dags_folder=(folder / values["dags-folder"]).resolve() if values["dags-folder"] else None,
        rules=(frozenset(values["select"]) - frozenset(values["ignore"])) | {ALWAYS_ON},
        strict=values["strict"],
        max_expand=values["max-expand"],
        max_poke_seconds=values["max-poke-seconds"],
        parse_timeout=values.get("parse-timeout"),
        pool_name=pool_name,
    )


def require_known(name: object, known: Mapping[str, object], complaint: str) -> None:
    if str(name) not in known:
        fix = suggestion(str(name), known, otherwise=f"Choose from {', '.join(known)}.")
        raise GuardrailsError(f"{complaint} {name!r}. {fix}")


def _table(file: Path) -> dict[str, Any] | None:
    try:
        tools = tomllib.loads(file.read_text("utf-8-sig")).get("tool", {})
        if (table := tools.get("dag-guardrails")) is None and "dag_guardrails" in tools:
            raise ValueError("write [tool.dag-guardrails], with a hyphen")
        return None if table is None else dict(table)
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise GuardrailsError(f"Cannot read the settings in {file}: {error}.") from None
