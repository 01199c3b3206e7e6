"""Puts a learner's files into Airflow, as a deployment from a repository would."""

import json
import re
from collections.abc import Mapping

from labkit._control.cleanup import DEFAULT_POOL
from labkit._course.checking.check_context import CheckContext
from labkit._course.incident_folder import DAG_IDS, POOLS_FILE
from labkit._errors import DagImportError, LabError
from labkit._notebook.session import Session

MAX_POOLS = 100
BILLING_REQUESTS = 2


def deploy_platform(context: CheckContext, files: Mapping[str, str]) -> None:
    """Also sets up the resources as the capstone describes them."""
    context.stop_runs()
    set_pools(context.lab, files[POOLS_FILE])
    _save_dags(context, files)
    context.lab.warehouse.configure(size="M", max_clusters=2)
    context.lab.billing.configure(concurrent=BILLING_REQUESTS, error_every=2)
    context.lab.supplier.configure()


def set_pools(session: Session, text: str) -> None:
    """Unlike `airflow pools import`, this also deletes the pools that the file leaves out."""
    try:
        pools = {
            name: (each["slots"], each["description"], each.get("include_deferred", False))
            for name, each in json.loads(text).items()
        }
    except (ValueError, RecursionError) as error:
        raise LabError(f"{POOLS_FILE} is not JSON: {error}. Correct it there.") from None
    except (AttributeError, KeyError, TypeError):
        raise LabError(
            f'Each pool in {POOLS_FILE} needs "slots" and "description", or Airflow skips it.'
        ) from None
    if len(pools) > MAX_POOLS:
        raise LabError(f"{POOLS_FILE} has {len(pools)} pools, and the limit here is {MAX_POOLS}.")
    for name in set(session.pools.table().index) - {*pools, DEFAULT_POOL}:
        session.pools.delete(name)
    for name, (slots, description, deferred) in pools.items():
        session.pools.set(name, slots, description=description, include_deferred=deferred)


def _save_dags(context: CheckContext, files: Mapping[str, str]) -> None:
    """`dags/DAG_ID.py` defines that DAG. Every other file in `dags` is a helper."""
    saved = context.dag_files
    helpers = {n.removeprefix("dags/"): text for n, text in files.items() if n.startswith("dags/")}
    sources = {dag_id: helpers.pop(f"{dag_id}.py") for dag_id in DAG_IDS}
    if helpers != saved.helpers:
        saved.replace_helpers(helpers)
    for dag_id, source in sources.items():
        if saved.sources.get(dag_id) != source:
            try:
                context.lab.dag(dag_id, source)
            except DagImportError as error:
                raise DagImportError(_for_file(str(error), f"dags/{dag_id}.py")) from None


def _for_file(error: str, name: str) -> str:
    """An import error in terms of the learner's files. It blames the one that raised."""
    # Airflow's copy has one more line at the top, as a cell has.
    error = re.sub(r"line (\d+) of the cell", lambda n: f"line {int(n[1]) - 1} of {name}", error)
    *_, culprit = name, *re.findall(r"^  line \d+ of (\S+):$", error, re.MULTILINE)
    return error.replace("Correct the cell", f"Correct {culprit}")
