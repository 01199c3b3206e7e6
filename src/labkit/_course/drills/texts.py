"""What a drill prints: its page and its debrief."""

from pathlib import Path

from labkit._clients.airflow import USERNAME, Airflow
from labkit._course import manifest
from labkit._course.drills.variant import Variant
from labkit._course.verdict import RED, Panel


def page(variant: Variant, folder: Path, airflow: Airflow) -> Panel:
    drill = variant.drill
    lines = [
        variant.fill(drill.page),
        "Goal: each feed has a successful run for each night, and has loaded each payment exactly "
        f"once. The API never gets more than {variant.limit} requests at once, also while you "
        "work. The next night succeeds without your help.",
        f"Airflow: `{airflow.page()}` (user {USERNAME}, password `{airflow.password}`)",
        f"Files: `{folder}`. Its README.md describes the platform and your commands.",
    ]
    title = f"You are paged: {drill.title} (drill {drill.name}, seed {variant.seed})"
    return Panel(title, "\n".join(lines), RED)


def debrief(variant: Variant, *, seconds: float, solved: bool, checks: int, hints: int) -> str:
    """In Markdown, which also reads well in a terminal."""
    drill = variant.drill
    outcome = "Solved in" if solved else "Not solved after"
    parts = [
        f"## Debrief: {drill.name}, seed {variant.seed}",
        f"{outcome} {duration(seconds)}, with {_count(checks, 'check')} and "
        f"{_count(hints, 'hint')}.",
        "### The shortest way to the diagnosis",
        "\n".join(f"{n}. {variant.fill(step)}" for n, step in enumerate(drill.diagnosis, 1)),
    ]
    for number, (name, fault) in enumerate(drill.faults.items(), 1):
        parts += [
            f"### Cause {number}" if len(drill.faults) > 1 else "### The cause",
            variant.fill(fault.cause),
            f"**The fix.** {variant.fill(fault.fix)}",
        ]
        if change := variant.correction(name):
            parts.append(f"```diff\n{change}\n```")
    labs = [manifest.find(drill.root, number) for number in drill.labs]
    parts += [
        "### What would have caught it",
        variant.fill(drill.prevention),
        "### Where the course teaches it",
        "\n".join(f"- Lab {lab.number}, {lab.title}" for lab in labs),
    ]
    return "\n\n".join(parts)


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
