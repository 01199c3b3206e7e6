"""The table [tool.dag-guardrails] of pyproject.toml, and the options that override it."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict, Unpack

from dag_guardrails import _pools
from dag_guardrails._catalogue import ALWAYS_ON, RULES
from dag_guardrails._findings import GuardrailsError
from dag_guardrails._suggestions import suggestion

StrPath = str | PathLike[str]

_DEFAULTS: dict[str, Any] = {
    "pools": "",
    "dags-folder": "",
    "python-path": [],
    "plugins-folder": "",
    "variables": "",
    "connections": "",
    "baseline": "",
    "extend-select": [],
    "ignore": [],
    "strict": False,
    "max-expand": 1024,
    "max-poke-seconds": 600,
    "max-catchup-runs": 100,
    "pool-name": "[a-z0-9]+(_[a-z0-9]+){2,}",
}
#: The type of each setting. parse-timeout has no default, so that Airflow's own limits apply.
_TYPES = {key: type(value) for key, value in _DEFAULTS.items()} | {
    "select": list,
    "parse-timeout": int,
}
_KINDS = {
    str: "a string",
    list: "a list of strings",
    bool: "true or false",
    int: "a whole number above 0",
}


class Options(TypedDict, total=False):
    """Each replaces the setting of the same name, but `extend_select` adds to it."""

    pools: StrPath | None
    max_expand: int | None
    strict: bool | None
    python_path: Sequence[StrPath] | None
    plugins_folder: StrPath | None
    variables: StrPath | None
    connections: StrPath | None
    baseline: StrPath | None
    extend_select: Sequence[str] | None


@dataclass(frozen=True)
class Settings:
    #: None if no pools are declared.
    pools: Mapping[str, _pools.Pool] | None
    #: The folder of the settings file, or else the working directory.
    root: Path
    dags_folder: Path | None
    # The policy never opens these four, so they need not exist where it runs.
    python_path: tuple[Path, ...]
    plugins_folder: Path | None
    variables: Path | None
    connections: Path | None
    baseline: Path | None
    rules: frozenset[str]
    #: Those of `rules` that the cluster policy applies.
    policy_rules: frozenset[str]
    strict: bool
    max_expand: int
    max_poke_seconds: int
    max_catchup_runs: int
    parse_timeout: int | None
    pool_name: re.Pattern[str]

    @property
    def library_folders(self) -> list[Path]:
        return [*self.python_path, *filter(None, [self.plugins_folder])]


def nearest_config(start: Path) -> Path | None:
    """The first pyproject.toml with our table, from `start` upwards."""
    files = (folder / "pyproject.toml" for folder in [start, *start.parents])
    return next((file for file in files if file.is_file() and _table(file) is not None), None)


def load(config: StrPath | None, **options: Unpack[Options]) -> Settings:
    """Paths in the file are relative to the file, and those in `options` to the working folder."""
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"There is no option {min(unknown)!r}.")
    table = _table(Path(config)) if config else {}
    if table is None:
        raise GuardrailsError(f"{config} has no table [tool.dag-guardrails]. Add one.")
    root = Path(config).resolve().parent if config else Path.cwd()
    given = {key.replace("_", "-"): v for key, v in options.items() if v not in (None, "")}
    inline_pools = table.pop("pools") if isinstance(table.get("pools"), dict) else None
    values = _DEFAULTS | table | {key: _as_setting(key, value) for key, value in given.items()}
    _require_types(values, config)
    values["extend-select"] = [*values["extend-select"], *table.get("extend-select", ())]
    rules, policy_rules = _selected(values)

    def path(key: str) -> Path | None:
        return (root / values[key]).resolve() if values[key] else None

    try:
        pools = None if inline_pools is None else _pools.from_table(inline_pools)
    except ValueError as error:
        raise GuardrailsError(f"Cannot use the pools in {config}: {error}.") from None
    try:
        pool_name = re.compile(values["pool-name"])
    except re.error as error:
        raise GuardrailsError(
            f"pool-name in {config} is not a regular expression: {error}."
        ) from None
    return Settings(
        pools=_pools.read(file) if (file := path("pools")) else pools,
        root=root,
        dags_folder=path("dags-folder"),
        python_path=tuple((root / each).resolve() for each in values["python-path"]),
        plugins_folder=path("plugins-folder"),
        variables=path("variables"),
        connections=path("connections"),
        baseline=path("baseline"),
        rules=rules,
        policy_rules=policy_rules,
        strict=values["strict"],
        max_expand=values["max-expand"],
        max_poke_seconds=values["max-poke-seconds"],
        max_catchup_runs=values["max-catchup-runs"],
        parse_timeout=values.get("parse-timeout"),
        pool_name=pool_name,
    )


def require_known(name: object, known: Mapping[str, object], complaint: str) -> None:
    if str(name) not in known:
        fix = suggestion(str(name), known, otherwise=f"Choose from {', '.join(known)}.")
        raise GuardrailsError(f"{complaint} {name!r}. {fix}")


def _as_setting(key: str, option: Any) -> Any:
    if _TYPES[key] is str:
        return str(Path(option).absolute())
    if _TYPES[key] is list and not isinstance(option, str | PathLike):
        return [str(Path(each).absolute()) if key == "python-path" else each for each in option]
    return option


def _require_types(values: Mapping[str, Any], config: StrPath | None) -> None:
    for key, value in values.items():
        require_known(key, _TYPES, f"{config}: there is no setting")
        kind = _TYPES[key]
        if not _is_a(kind, value):
            raise GuardrailsError(f"{key} must be {_KINDS[kind]}, not {value!r}.")


def _is_a(kind: type, value: object) -> bool:
    if isinstance(value, list):
        return kind is list and all(isinstance(each, str) for each in value)
    return type(value) is kind and not (type(value) is int and value < 1)


def _selected(values: Mapping[str, Any]) -> tuple[frozenset[str], frozenset[str]]:
    """The rules of the command, and those of the policy."""
    for key in ("select", "extend-select", "ignore"):
        for rule in values.get(key, ()):
            require_known(rule, RULES, f"{key}: there is no rule")
    named = {*values.get("select", ()), *values["extend-select"]}
    by_default = set() if "select" in values else {n for n, r in RULES.items() if not r.opt_in}
    rules = frozenset((named | by_default) - set(values["ignore"]) | {ALWAYS_ON})
    return rules, frozenset(
        name
        for name in rules
        if RULES[name].in_policy == "on" or (RULES[name].in_policy != "never" and name in named)
    )


def _table(file: Path) -> dict[str, Any] | None:
    try:
        tools = tomllib.loads(file.read_text("utf-8-sig")).get("tool", {})
        if (table := tools.get("dag-guardrails")) is None and "dag_guardrails" in tools:
            raise ValueError("write [tool.dag-guardrails], with a hyphen")
        return None if table is None else dict(table)
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise GuardrailsError(f"Cannot read the settings in {file}: {error}.") from None
