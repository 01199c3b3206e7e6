"""Writes small files inside the stack."""

import base64
import io
import re
import tarfile
from collections.abc import Collection, Mapping

from labkit._errors import LabError, StackError
from labkit._stack.stack import Stack

#: Every service sees the same files, and no lab stops this one.
HOST = "api-server"
#: For a lab's own files, such as a Git repository. Each set-up cell deletes it.
LAB_DATA = "lab/data"
#: The text travels in an environment variable, which Linux caps at 128 KiB.
MAX_BYTES = 100_000
MAX_FILES = 1000
# Renamed into place, so that the DAG processor never reads half a file.
_WRITE = 'mkdir -p "${0%/*}" && printf %s "$TEXT" >"$0.new" && mv "$0.new" "$0"'
# Linked into place for the same reason. Unlike `mv`, this can add to a folder that is there.
_UNPACK = """rm -rf unpacked && mkdir -p unpacked "$0" \
    && printf %s "$TEXT" | base64 -d | tar -xzmC unpacked \
    && cp -Rl --remove-destination unpacked/. "$0" && rm -rf unpacked"""


def write(stack: Stack, path: str, text: str) -> None:
    """`path` is relative to the stack's data folder."""
    name = path.rpartition("/")[2]
    if (size := len(text.encode())) > MAX_BYTES:
        raise LabError(f"{name} has {size:,} bytes, and the limit is {MAX_BYTES:,}. Shorten it.")
    if "\0" in text:
        raise LabError(f"{name} contains a NUL character. Delete it.")
    _send(stack, _WRITE, path, text)


def write_many(stack: Stack, folder: str, files: Mapping[str, str]) -> None:
    """The caller must check the names, which may have folders in them."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            if not isinstance(text, str) or len(text) > MAX_BYTES:
                raise LabError(f"{name} must have at most {MAX_BYTES:,} characters.")
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    if len(encoded := base64.b64encode(packed.getvalue()).decode()) > MAX_BYTES:
        raise LabError("These files are too large to send together. Write fewer at a time.")
    _send(stack, _UNPACK, folder, encoded)


def require_plain(names: Collection[str]) -> None:
    """For paths that come from a notebook. None may lead out of its folder."""
    if len(names) > MAX_FILES:
        raise LabError(f"Give up to {MAX_FILES} files at a time.")
    for name in names:
        if not re.fullmatch(r"(\w[\w.-]{0,99}/){0,5}\.?\w[\w.-]{0,199}", str(name), re.ASCII):
            raise LabError(f"{name!r} is not a plain file name or path, like 'finance/report.py'.")


def absolute(stack: Stack, path: str) -> str:
    """Where the services find `path`. That differs between the runtimes."""
    return f"{stack.runtime.execute(HOST, ['pwd']).output.strip()}/{path}"


def delete(stack: Stack, path: str) -> None:
    _send(stack, 'rm -rf "$0"', path, "")


def _send(stack: Stack, script: str, path: str, text: str) -> None:
    result = stack.runtime.execute(HOST, ["sh", "-c", script, path], {"TEXT": text})
    if result.exit_code != 0:
        raise StackError(f"Could not write {path}: {result.output.strip()}\nRun `./labctl doctor`.")
