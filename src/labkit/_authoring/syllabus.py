"""The tables of course.md, which are made from course.toml."""

import re
from collections.abc import Iterator
from pathlib import Path

from labkit._course import manifest

PAGE = "course.md"


def page(root: Path) -> str:
    """course.md, with its tables up to date."""
    tables = {"labs": _labs(root), "routes": _routes(root)}

    def filled(found: re.Match[str]) -> str:
        table = "\n".join(tables[found[2]]).strip()
        return f"{found[1]}\n{table}\n\n{found[3]}"

    between_marks = r"(?s)(<!-- (labs|routes): .*? -->\n).*?(<!-- end of \2 -->)"
    return re.sub(between_marks, filled, (root / PAGE).read_text("utf-8"))


def _labs(root: Path) -> Iterator[str]:
    for position, lab in enumerate(manifest.entries(root)):
        if lab.begins_part:
            yield from ["", f"### {lab.begins_part}", ""]
        if lab.begins_part or position == 0:
            yield from _header("Lab", "It asks", "You will", "Needs", "Core", "Going further")
        times = [f"{n}&nbsp;min" if n else "–" for n in (lab.core_minutes, lab.further_minutes)]
        yield _row(
            _link(lab, f"{lab.number} {lab.title}"), lab.question, lab.goal, lab.needs, *times
        )


def _routes(root: Path) -> Iterator[str]:
    yield from _header("Route", "You will", "Labs, in this order", "Cores")
    for route in manifest.routes(root):
        labs = [manifest.find(root, number) for number in route.labs]
        hours, minutes = divmod(sum(lab.core_minutes for lab in labs), 60)
        length = f"{hours}&nbsp;h" + (f"&nbsp;{minutes}&nbsp;min" if minutes else "")
        links = " → ".join(_link(lab, lab.number) for lab in labs)
        yield _row(f"**{route.title}**", route.goal, links, length)


def _link(lab: manifest.Entry, text: str) -> str:
    return f"[{text}](labs/{lab.handout.name})"


def _header(*columns: str) -> list[str]:
    return [_row(*columns), "|---" * len(columns) + "|"]


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"
