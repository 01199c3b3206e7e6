"""The table of `lab.why`."""

from dataclasses import astuple, fields

import pandas as pd

from labkit._control.installations import Installation
from labkit._evidence import stalls
from labkit._evidence.stalls import Row, Stall
from labkit._notebook.run import Run, experiment_of


def table(installation: Installation, subject: Run | str | None) -> pd.DataFrame:
    if isinstance(subject, Run):
        rows = [astuple(stall) for stall in experiment_of(subject).why()]
        return pd.DataFrame(rows, columns=[field.name for field in fields(Stall)])
    if subject is not None:
        installation.require_known(subject)
    found = installation.explain(None if subject is None else [subject])
    return pd.DataFrame(list(stalls.rows(found.findings)), columns=Row._fields)
