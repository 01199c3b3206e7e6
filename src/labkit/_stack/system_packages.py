"""The servers that the local runtime installs with apt."""

import os
import platform
import re
import shlex
import shutil
import subprocess
import sys

from labkit._errors import StackError
from labkit._stack.runtime import Report
from labkit._stack.steps import run_step
from labkit._stack.workspace import Workspace

#: The first whose SHOW CLIENTS has `application_name`, which tells the gate who is waiting.
OLDEST_PGBOUNCER = (1, 18)
_USE_DOCKER = "Or use Docker: `./labctl up --runtime compose`."


def problems() -> list[str]:
    if sys.platform == "linux" and shutil.which("apt-get"):
        return _pgbouncer_problems()
    return [f"The local runtime needs Debian 12, or another Linux with apt. {_USE_DOCKER}"]


def install(workspace: Workspace, report: Report) -> None:
    system = platform.freedesktop_os_release()
    if (system["ID"], system.get("VERSION_ID")) != ("debian", "12"):
        report(f"The local runtime is tested on Debian 12 only, not on {system['PRETTY_NAME']}")
    wanted = (workspace.root / "docker" / "packages.txt").read_text().split()
    installed = _installed(*wanted)
    if not (missing := [package for package in wanted if package not in installed]):
        return
    names = ", ".join(missing)
    command = _permitted(["sh", str(workspace.root / "docker/install-packages"), *missing], names)
    report(f"Installing {names} with apt")
    run_step(command, doing="apt", log=workspace.state / "apt.log")
    # Until apt had updated its lists, the version may not have been known.
    if found := _pgbouncer_problems():
        raise StackError(found[0])


def _permitted(command: list[str], names: str) -> list[str]:
    """The command as it must be run. Only root, with no terminal, installs without asking."""
    needs = f"The local runtime needs {names}"
    by_hand = f"Have an administrator run `{shlex.join(command)}` as root, then try again."
    is_root = os.getuid() == 0
    if not (is_root or shutil.which("sudo")):
        raise StackError(f"{needs}, and you cannot sudo. {by_hand}")
    if os.isatty(0):
        print(
            f"Install {names} with {'apt' if is_root else 'sudo apt'}? [y/N] ", end="", flush=True
        )
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise StackError(f"{needs}, and nothing was installed. {by_hand}")
    elif not is_root:
        raise StackError(
            f"{needs}, and does not use sudo without asking. "
            f"Run this command in a terminal. Or: {by_hand}"
        )
    if is_root:
        return command
    if subprocess.run(["sudo", "true"]).returncode != 0:
        raise StackError(f"{needs}, and you cannot sudo. {by_hand}")
    return ["sudo", "--preserve-env=http_proxy,https_proxy,no_proxy", *command]


def _pgbouncer_problems() -> list[str]:
    version = _installed("pgbouncer").get("pgbouncer") or _candidate("pgbouncer")
    number = re.search(r"(\d+)\.(\d+)", version)
    if number is None or (int(number[1]), int(number[2])) >= OLDEST_PGBOUNCER:
        return []
    return [
        f"This system's PgBouncer is {number[0]}, and the local runtime needs "
        f"{'.'.join(map(str, OLDEST_PGBOUNCER))} or later. Install a newer one from PostgreSQL's "
        f"own apt repository. {_USE_DOCKER}"
    ]


def _installed(*packages: str) -> dict[str, str]:
    """The version of each of these packages that is installed."""
    columns = "--showformat=${db:Status-Status} ${Package} ${Version}\n"
    listing = _output("dpkg-query", "--show", columns, *packages)
    return dict(re.findall(r"^installed (\S+) (\S+)", listing, re.MULTILINE))


def _candidate(package: str) -> str:
    return "".join(re.findall(r"Candidate: (\S+)", _output("apt-cache", "policy", package)))


def _output(*command: str) -> str:
    untranslated = {**os.environ, "LC_ALL": "C"}
    return subprocess.run(command, capture_output=True, text=True, env=untranslated).stdout
