"""Checks folders of DAGs, and makes one report of the results for their files."""

import contextlib
import importlib.util
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from dag_guardrails import _load_rules, _settings
from dag_guardrails._findings import LABS, FileResult, Finding, GuardrailsError
from dag_guardrails._process import LoaderProcess
from dag_guardrails._report import Report
from dag_guardrails._settings import Settings, StrPath


def check(
    *paths: StrPath,
    pools: StrPath | None = None,
    max_expand: int | None = None,
    strict: bool | None = None,
    config: StrPath | None = None,
) -> Report:
    """Load the DAGs under `paths`, which runs their files' top-level code, and check them."""
    places = [Path(path).resolve() for path in paths]
    if not places:
        raise GuardrailsError("Give a DAG folder, or files in one.")
    if missing := [path for path in places if not path.exists()]:
        raise GuardrailsError(f"{missing[0]} does not exist. Give a DAG folder, or files in one.")
    config = config or _settings.nearest_config(places[0])
    settings = _settings.load(config, pools=pools, max_expand=max_expand, strict=strict)
    if importlib.util.find_spec("airflow") is None:
        raise GuardrailsError(
            "Airflow is not installed here. Install dag-guardrails in the environment that has it."
        )
    with (
        tempfile.TemporaryDirectory() as scratch,
        contextlib.closing(LoaderProcess(places, settings, Path(scratch))) as loader,
    ):
        listed = loader.files()
        files = dict.fromkeys(file for each in listed.values() for file in each)
        results = {file: loader.check(file) for file in files}
    for place, under in listed.items():
        tried = (results[file] for file in under)
        if not any(each.definitions or each.findings or each.failed for each in tried):
            raise GuardrailsError(
                f"There is no DAG in {place}. Check the path and .airflowignore, and that each "
                "@dag function is called. Airflow skips a file without the word `airflow`."
            )
    return _report(results, settings)


def assert_clean(
    *paths: StrPath,
    pools: StrPath | None = None,
    max_expand: int | None = None,
    strict: bool | None = None,
    config: StrPath | None = None,
) -> None:
    """`check`, for a test: raises AssertionError with the report if it is not `ok`."""
    __tracebackhide__ = True
    report = check(*paths, pools=pools, max_expand=max_expand, strict=strict, config=config)
    if not report.ok:
        raise AssertionError(f"dag-guardrails:\n{report}")


def _report(results: dict[str, FileResult], settings: Settings) -> Report:
    definitions = [result.definitions for result in results.values()]
    found = [finding for result in results.values() for finding in result.findings]
    found += _load_rules.duplicates(definitions, settings, _shown)
    return Report(
        findings=_each_once(found),
        files=len(results),
        dags=len({dag_id for each in definitions for dag_id, _ in each}),
        ok=not any(settings.strict or each.severity == "error" for each in found),
        pools_checked=settings.pools is not None,
        failed_files=tuple(_shown(file) for file, each in results.items() if each.failed),
        fallback_files=tuple(_shown(file) for file, each in results.items() if each.fell_back),
        ignored_rules=tuple(rule for rule in LABS if rule not in settings.rules),
    )


def _each_once(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """A DAG file that imports from another finds the other's DAGs and faults again."""
    unique = [replace(each, file=_shown(each.file)) for each in dict.fromkeys(findings)]
    return tuple(sorted(unique, key=lambda each: (each.file, each.line or 0, each.rule)))


def _shown(file: str) -> str:
    path, here = Path(file), Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)
