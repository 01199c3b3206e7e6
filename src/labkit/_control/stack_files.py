"""Writes small files inside the stack."""

import base64
import io
import tarfile
from collections.abc import Mapping

from labkit._errors import LabError, StackError
from labkit._stack.stack import Stack

#: Every service sees the same files, and no lab stops this one.
HOST = "api-server"
#: The text travels in an environment variable, which Linux caps at 128 KiB.
MAX_BYTES = 100_000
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


def delete(stack: Stack, path: str) -> None:
    _send(stack, 'rm -rf "$0"', path, "")


def _send(stack: Stack, script: str, path: str, text: str) -> None:
    result = stack.runtime.execute(HOST, ["sh", "-c", script, path], {"TEXT": text})
    if result.exit_code != 0:
        raise StackError(f"Could not write {path}: {result.output.strip()}\nRun `./labctl doctor`.")
