"""Reads and writes the files that a learner edits outside a notebook."""

from collections.abc import Mapping
from pathlib import Path

from labkit._control import stack_files
from labkit._errors import LabError


def write(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")


def read(folder: Path, name: str, if_missing: str) -> str:
    try:
        if (folder / name).stat().st_size > stack_files.MAX_BYTES:
            raise LabError(f"{name} is larger than {stack_files.MAX_BYTES:,} bytes. Shorten it.")
        text = (folder / name).read_text("utf-8-sig")
    except UnicodeDecodeError:
        text = None
    except OSError as error:
        raise LabError(f"Cannot read {name}: {error.strerror}. {if_missing}") from None
    # UTF-16 with no byte-order mark decodes, with a NUL after each letter.
    if text is None or "\0" in text:
        raise LabError(f"{name} is not UTF-8 text. Save it again in that encoding.")
    return text
