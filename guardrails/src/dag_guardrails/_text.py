"""A report, and the explanation of a rule, for a person to read."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from dag_guardrails._baseline import Entry
from dag_guardrails._catalogue import CONVENTIONS, RULES
from dag_guardrails._findings import Finding, Unchecked
from dag_guardrails._report import BaselineResult, Report

PLACES_SHOWN = 5
WIDTH = 96
_READS = "top-level-network"
#: The findings of every other rule name a task.
_WAIVED_FOR = {
    **dict.fromkeys((_READS, "import-error"), ""),
    **dict.fromkeys(
        ("duplicate-dag-id", "misplaced-dag-setting", "catchup-flood", "unstable-dag"), " for DAG"
    ),
    **dict.fromkeys(("unbounded-run", "changes-on-airflow-3"), " for DAG_OR_TASK"),
}
_IN_POLICY = {
    "on": "The cluster policy applies it too.",
    "if selected": "The cluster policy applies it only if select or extend-select names it.",
    "never": "The cluster policy cannot apply it.",
}


def report(result: Report, show: Collection[str] = ()) -> str:
    """Every place is listed for the rules in `show`."""
    details = grouped(detailed(result, show), in_full=show)
    return "\n\n".join(filter(None, ["\n".join(summary(result, show)), details]))


def detailed(result: Report, show: Collection[str]) -> list[Finding]:
    return [each for each in result.findings if not _is_only_counted(each.rule, result, show)]


def summary(result: Report, show: Collection[str]) -> list[str]:
    severities = Counter(each.severity for each in result.findings)
    lines = [
        f"Files: {result.files}. Failed to load: {len(result.failed_files)}. DAGs: {result.dags}. "
        f"Errors: {severities['error']}. Warnings: {severities['warning']}."
    ]
    counts = Counter((each.severity, each.rule) for each in result.findings)
    width = max((len(f"{count:,}") for count in counts.values()), default=0)
    for (severity, rule), count in sorted(counts.items()):
        hint = f"  (to list them: --show {rule})" * _is_only_counted(rule, result, show)
        lines.append(f"  {count:>{width},}  {severity:<7}  {rule}{hint}")
    if result.baseline:
        lines += _baseline(result.baseline, has_new=bool(result.findings))
    return [_printable(line) for line in [*lines, *_gaps(result)]]


def grouped(findings: Iterable[Finding], in_full: Collection[str] = ()) -> str:
    """Each message once, above its places. Errors come last, so that they stay in view."""
    groups: dict[tuple[str, str, str], list[Finding]] = defaultdict(list)
    for each in sorted(findings, key=lambda each: (each.severity == "error", each.rule)):
        # One helper can read dozens of Variables, and the advice is the same for all.
        is_read = each.rule == _READS
        message = (
            each.message.replace(each.subject, "uses the network") if is_read else each.message
        )
        groups[each.severity, each.rule, message].append(each)
    blocks = []
    for (severity, rule, message), members in groups.items():
        lines = [f"{severity}: {rule}", textwrap.indent(_filled(_printable(message)), "  ")]
        listed = members if rule in (_READS, *in_full) else members[:PLACES_SHOWN]
        lines += [f"    {_printable(_place(each))}" for each in listed]
        if more := len(members) - len(listed):
            lines.append(f"    and {more:,} more")
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks)


def explanation(name: str) -> str:
    rule = RULES[name]
    default = "It is off until extend-select names it." if rule.opt_in else "It is on by default."
    waiver = f"# guardrails: allow {name}{_WAIVED_FOR.get(name, ' for TASK')} -- REASON"
    parts = {
        "Finds": rule.finds,
        "Why it matters": rule.why,
        "Fix": rule.fix,
        "Where it applies": f"{default} {_IN_POLICY[rule.in_policy]}",
        "To make an exception": f"Write `{waiver}` in the DAG's file.",
        "To see the harm": f"Run lab {rule.lab} of Airflow in Production.",
    }
    blocks = [f"{title}:\n{textwrap.indent(_filled(text), '  ')}" for title, text in parts.items()]
    return "\n\n".join([name, *blocks])


def catalogue() -> str:
    width = max(map(len, RULES)) + 2
    return "\n".join(
        textwrap.fill(
            rule.finds + " Opt-in." * rule.opt_in,
            WIDTH,
            initial_indent=name.ljust(width),
            subsequent_indent=" " * width,
            break_on_hyphens=False,
        )
        for name, rule in RULES.items()
    )


def name_of(each: Finding | Unchecked | Entry) -> str:
    return ".".join(part for part in (each.dag_id, each.task_id) if part)


def position(file: str, line: int | None) -> str:
    return f"{file}:{line}" if line else file


def _is_only_counted(rule: str, result: Report, show: Collection[str]) -> bool:
    """Under `strict` these findings fail the check, so the reader needs their places."""
    return rule in CONVENTIONS and rule not in show and not result.strict


def _place(each: Finding) -> str:
    parts = [position(each.file, each.line), name_of(each), each.subject * (each.rule == _READS)]
    if related := each.related:
        parts.append(f"({related.role} {position(related.file, related.line)})")
    return "  ".join(filter(None, parts))


def _baseline(baseline: BaselineResult, *, has_new: bool) -> Iterator[str]:
    if baseline.added is not None:
        yield (
            f"Updated the baseline {baseline.file}. Added: {baseline.added:,}. "
            f"Removed: {baseline.removed:,}."
        )
    yield f"Findings that the baseline accepts, not counted above: {baseline.accepted:,}."
    if stale := baseline.stale:
        fix = "Remove them with --update-baseline."
        if has_new:
            fix = "Fix the new findings first: --update-baseline would accept them."
        yield f"Entries that no longer apply: {len(stale):,}. {fix}"
        for each in stale[:PLACES_SHOWN]:
            yield "  " + "  ".join(
                filter(None, [each.rule, each.file, name_of(each), each.subject])
            )
        if len(stale) > PLACES_SHOWN:
            yield f"  and {len(stale) - PLACES_SHOWN:,} more"


def _gaps(result: Report) -> Iterator[str]:
    """What a pass does not cover."""
    if result.failed_files:
        yield f"DAGs that did not load were not checked: {_some(result.failed_files)}."
    if result.fallback_files:
        yield (
            "Checked with fallback values, because a connection or a read was stopped: "
            f"{_some(result.fallback_files)}."
        )
    names: dict[tuple[str, str], list[str]] = defaultdict(list)
    for each in result.unchecked:
        names[each.rule, each.reason].append(name_of(each))
    for (rule, reason), listed in names.items():
        yield f"{rule} could not be applied to {_some(listed)}: {reason}."
    if result.ignored_rules:
        yield f"Rules that the settings turn off: {', '.join(result.ignored_rules)}."
    if not result.pools_checked:
        yield "No pools are declared, so pools were not checked for their existence or size."


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - PLACES_SHOWN:,} more" if len(names) > PLACES_SHOWN else ""
    return ", ".join(names[:PLACES_SHOWN]) + more


def _filled(text: str) -> str:
    return textwrap.fill(text, WIDTH, break_on_hyphens=False, break_long_words=False)


def _printable(text: str) -> str:
    """A name or an exception may have a line break, or a terminal's control code."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
