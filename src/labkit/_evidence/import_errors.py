"""Cuts Airflow's import error down to the part that is about the learner's cell."""

import re

_FRAME = re.compile(r'  File "(?P<file>.*)", line (?P<line>\d+)')
_UNDERLINE = re.compile(r"\s+[~^]+\s*")


def for_cell(stacktrace: str, filename: str) -> str:
    """Keep the frames in `filename` and the message. Drop those of Python and of Airflow."""
    kept = []
    in_cell = None  # None outside a frame
    for line in stacktrace.strip("\n").splitlines():
        if frame := _FRAME.match(line):
            in_cell = frame["file"].endswith(f"/{filename}")
            if in_cell:
                kept.append(f"  line {frame['line']} of the cell:")
        elif line.startswith("    ") and in_cell is not None:
            if in_cell and not _UNDERLINE.fullmatch(line):
                kept.append(line)
        elif not line.startswith("Traceback (most recent call last)"):
            in_cell = None
            kept.append(line)
    return "\n".join(kept)
