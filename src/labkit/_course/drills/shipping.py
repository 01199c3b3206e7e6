"""Ships a drill's folder to Airflow. Unlike a lab's deployment, it stops no run."""

import contextlib
import re
import tomllib
from collections.abc import Collection, Mapping
from datetime import date

from labkit._clients.clients import Clients
from labkit._control import commands, config_folder, reconfigure, stack_files
from labkit._control.dag_files import FOLDER, DagFiles
from labkit._control.reconfigure import Plan
from labkit._course.drills.folder import SETTINGS_FILE
from labkit._errors import DagImportError, LabError
from labkit._notebook import services
from labkit._suggestions import suggestion

_CLOCK_FILE = "drill_clock.py"
_CLOCK = '''"""The drill's clock. No schedule goes past TONIGHT, and each check adds one night."""

from datetime import UTC, datetime

TONIGHT = datetime({last.year}, {last.month}, {last.day}, 23, 59, tzinfo=UTC)
NIGHTS = {{
    "start_date": datetime({first.year}, {first.month}, {first.day}, tzinfo=UTC),
    "end_date": TONIGHT,
    "catchup": True,
    "is_paused_upon_creation": True,
}}
'''
# A service that is asked to stop does this itself. Its successor then takes over at once.
_END_JOBS = """
    UPDATE job SET state = 'failed', end_date = now()
    WHERE hostname = ANY(%s) AND state = 'running'"""


def plan(clients: Clients, text: str) -> Plan:
    """The services that settings.toml asks for. A setting's name may be quoted or not."""
    try:
        tables = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise LabError(f"{SETTINGS_FILE} is not TOML: {error}. Correct it there.") from None
    if loose := [name for name, each in tables.items() if not isinstance(each, dict)]:
        raise LabError(f"In {SETTINGS_FILE}, put {loose[0]} below a service, such as [scheduler].")
    try:
        planned = services.planned({name: _dotted(each) for name, each in tables.items()})
    except LabError as error:
        raise LabError(f"In {SETTINGS_FILE}: {error}") from None
    known = [*clients.airflow.settings, "queues"]
    for key in sorted({key for each in planned.values() for key in each} - set(known)):
        raise LabError(f"In {SETTINGS_FILE}, {key} is not a setting.{suggestion(key, known)}")
    return planned


def start_services(clients: Clients, planned: Plan, files: Mapping[str, str]) -> list[str]:
    """Returns the services that were started, stopped or restarted."""
    if config := _below("config", files):
        planned = config_folder.marked(planned, ["triggerer"], config)
    if changing := reconfigure.outdated(clients, planned):
        reconfigure.halt(clients, planned)
        end_jobs(clients, changing)
        if config:
            config_folder.install(clients, planned, config)
        else:
            reconfigure.launch(clients, planned)
    return changing


def end_jobs(clients: Clients, stopped: Collection[str]) -> None:
    clients.metadata.write(_END_JOBS, [[f"{name}.localhost" for name in stopped]])


def save_dags(
    clients: Clients, files: Mapping[str, str], feeds: Collection[str], days: list[date]
) -> None:
    """Replace the DAG folder's files, and return when Airflow has parsed those of the feeds."""
    stack = clients.stack
    # The services that run already do not see a new config folder, but they do see this one.
    texts = _below("config", files) | _below("dags", files)
    texts[_CLOCK_FILE] = _CLOCK.format(first=days[0], last=days[-1])
    listing = ["find", FOLDER, "-type", "f", "-printf", r"%P\n"]
    there = commands.run(stack, stack_files.HOST, listing).splitlines()
    if gone := [f"{FOLDER}/{name}" for name in there if name not in texts]:
        commands.run(stack, stack_files.HOST, ["rm", "-f", *gone])
    of_feeds = {name: texts.pop(name) for name in (f"{f}.py" for f in feeds) if name in texts}
    # Helpers first, so that no feed is parsed with the earlier ones.
    stack_files.write_many(stack, FOLDER, texts)
    since = clients.metadata.now()
    stack_files.write_many(stack, FOLDER, of_feeds)
    for name, text in of_feeds.items():
        # Airflow parses only a file that has both words.
        if "airflow" in text.lower() and "dag" in text.lower():
            with contextlib.suppress(DagImportError):  # Airflow shows it, as it would at work
                DagFiles(clients).await_parse(name, since)


def _below(folder: str, files: Mapping[str, str]) -> dict[str, str]:
    return {found[1]: text for n, text in files.items() if (found := re.match(f"{folder}/(.*)", n))}


def _dotted(table: Mapping[str, object], prefix: str = "") -> dict[str, object]:
    flat: dict[str, object] = {}
    for key, value in table.items():
        name = prefix + key
        flat |= _dotted(value, f"{name}.") if isinstance(value, dict) else {name: value}
    return flat
