"""Checks folders of DAGs, and makes one report of the results for their files."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from dag_guardrails import _exports, _settings, _survey
from dag_guardrails._baseline import Baseline, Entry
from dag_guardrails._catalogue import ALWAYS_ON, NEED_POOLS, RULES
from dag_guardrails._findings import Finding, GuardrailsError
from dag_guardrails._report import BaselineResult, Report
from dag_guardrails._settings import Options, Settings, StrPath
from dag_guardrails._survey import Survey, shown


def check(
    *paths: StrPath,
    config: StrPath | None = None,
    update_baseline: bool = False,
    **options: Unpack[Options],
) -> Report:
    """Load the DAGs under `paths`, which runs their files' top-level code, and check them."""
    places = [Path(path).resolve() for path in paths]
    if not places:
        raise GuardrailsError("Give a DAG folder, or files in one.")
    if missing := [path for path in places if not path.exists()]:
        raise GuardrailsError(f"{missing[0]} does not exist. Give a DAG folder, or files in one.")
    settings = _settings.load(config or _settings.nearest_config(places[0]), **options)
    if missing := [folder for folder in settings.library_folders if not folder.is_dir()]:
        raise GuardrailsError(
            f"{missing[0]} is not a folder. Correct python-path or plugins-folder. In the settings "
            "file, a path is relative to that file."
        )
    # Before the slow part, so that a mistake in one of these files is reported at once.
    exports = _exports.read(settings.variables, settings.connections)
    baseline = _baseline(settings, to_update=update_baseline)

    survey = _survey.take(places, settings, exports)
    found, outcome = survey.findings, None
    if baseline:
        found, outcome = _apply(baseline, survey, places, settings, update=update_baseline)
    return Report(
        findings=tuple(map(_with_short_paths, found)),
        files=survey.files,
        dags=len(survey.dag_ids),
        ok=not any(settings.strict or each.severity == "error" for each in found),
        pools_checked=settings.pools is not None,
        failed_files=tuple(map(shown, survey.failed_files)),
        fallback_files=tuple(map(shown, survey.fallback_files)),
        ignored_rules=tuple(
            n for n, r in RULES.items() if n not in settings.rules and not r.opt_in
        ),
        unchecked=tuple(survey.unchecked),
        strict=settings.strict,
        baseline=outcome,
    )


def assert_clean(
    *paths: StrPath, config: StrPath | None = None, **options: Unpack[Options]
) -> None:
    """`check`, for a test: raises AssertionError with the report if it is not `ok`."""
    __tracebackhide__ = True
    report = check(*paths, config=config, update_baseline=False, **options)
    if not report.ok:
        raise AssertionError(f"dag-guardrails:\n{report}")


def _baseline(settings: Settings, *, to_update: bool) -> Baseline | None:
    if settings.baseline is None:
        if to_update:
            raise GuardrailsError(
                "Name the file to write with --baseline, or the setting baseline."
            )
        return None
    # A missing file is otherwise an error, or a misspelt path would accept everything.
    if to_update and not settings.baseline.exists():
        return Baseline(settings.baseline, [])
    return Baseline.read(settings.baseline)


def _apply(
    baseline: Baseline, survey: Survey, places: Sequence[Path], settings: Settings, *, update: bool
) -> tuple[Sequence[Finding], BaselineResult]:
    """The findings that still count, and what became of the rest."""
    new, accepted, unused = baseline.compare(survey.findings)
    unchecked = {(each.rule, each.dag_id) for each in survey.unchecked}
    failed = set(map(Path, survey.failed_files))
    newly_failed = any(each.rule == ALWAYS_ON for each in new)
    whole = (
        settings.dags_folder in places if settings.dags_folder else all(map(Path.is_dir, places))
    )

    def was_looked_for(entry: Entry) -> bool:
        file = baseline.file_of(entry)
        is_library = whole and _is_under(file, settings.library_folders)
        return (
            entry.rule in settings.rules
            and (entry.rule, entry.dag_id) not in unchecked
            and (settings.pools is not None or entry.rule not in NEED_POOLS)
            and (entry.rule == ALWAYS_ON or file not in failed)
            # The read may be in a helper that a failed file would have called.
            and not (entry.rule == "top-level-network" and newly_failed)
            and (_is_under(file, places) or (is_library and not entry.dag_id))
        )

    stale = tuple(filter(was_looked_for, unused))
    name = shown(str(baseline.path))
    if not update:
        return new, BaselineResult(name, len(accepted), stale)
    baseline.write(survey.findings, keep=[each for each in unused if not was_looked_for(each)])
    return [], BaselineResult(name, len(survey.findings), (), added=len(new), removed=len(stale))


def _is_under(file: Path, folders: Iterable[Path]) -> bool:
    return any(file.is_relative_to(folder) for folder in folders)


def _with_short_paths(found: Finding) -> Finding:
    related = found.related and replace(found.related, file=shown(found.related.file))
    return replace(found, file=shown(found.file), related=related)
