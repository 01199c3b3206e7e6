"""Runs an installer or Compose, keeping its output for when it fails."""

import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from labkit._errors import StackError

NETWORK_CURE = "If a download failed, check your network and proxy: see docs/troubleshooting.md."


def last_lines(text: str, count: int = 15) -> str:
    return "\n".join(f"    {line}" for line in text.rstrip().splitlines()[-count:])


def run_step(
    command: Sequence[str | Path],
    *,
    doing: str,
    cure: str,
    log: Path,
    env: Mapping[str, str] | None = None,
) -> None:
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("wb") as output:
        finished = subprocess.run(
            command,
            # Compose fails if the current folder's path has a % in it.
            cwd="/",
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
        )
    if finished.returncode != 0:
        text = log.read_text(errors="replace")
        if "no space left on device" in text.lower():
            cure = "The disk is full. Free some space and try again."
        raise StackError(f"{doing} failed:\n{last_lines(text)}\n{cure}\nThe full log is {log}")
