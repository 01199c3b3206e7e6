"""Notebooks of the first release run unchanged on today's kit. See tests/released/README.md."""

import tomllib
from typing import get_args

import pytest

from labkit._authoring import execution
from labkit._course import manifest, notebooks
from labkit._course.verdict import Status, heading
from support import ROOT

RELEASED = ROOT / "tests" / "released"
VERDICTS = tomllib.loads((RELEASED / "verdicts.toml").read_text())


def verdicts(notebook, exercises):
    known = {
        heading(exercise, status): {"exercise": exercise, "status": status}
        for exercise in exercises
        for status in get_args(Status)
    }
    outputs = [output for cell in notebooks.code_cells(notebook) for output in cell.outputs]
    texts = [output.get("data", {}).get("text/plain", "") for output in outputs]
    return [(known[line], text) for text in texts if (line := text.partition("\n")[0]) in known]


@pytest.mark.parametrize(
    "stem",
    [
        pytest.param(stem, marks=pytest.mark.slow(seconds=manifest.find(ROOT, stem).verify_seconds))
        for stem in VERDICTS
    ],
)
def test_no_cell_fails_and_each_verdict_keeps_its_status(stack, stem):
    released = notebooks.read(RELEASED / "solutions" / f"{stem}.ipynb")

    executed = execution.execute(released, stack, f"released_{stem}")

    shown = verdicts(executed, {each["exercise"] for each in VERDICTS[stem]})
    messages = "\n\n".join(text for _, text in shown)
    assert [verdict for verdict, _ in shown] == VERDICTS[stem], messages
