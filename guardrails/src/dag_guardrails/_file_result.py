"""What the loading process sends back about one DAG file."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from dag_guardrails._external_rules import Outline
from dag_guardrails._findings import Finding, Place, Unchecked
from dag_guardrails._stability import Snapshots


@dataclass(frozen=True)
class FileResult:
    findings: Sequence[Finding]
    #: The file, or a DAG in it, did not load.
    failed: bool
    #: It loaded although a connection was stopped.
    fell_back: bool = False
    #: The id of each DAG that the file gave, and where it was made.
    definitions: Sequence[tuple[str, Place]] = ()
    unchecked: Sequence[Unchecked] = ()
    # These two are filled only if the rule that needs them is on.
    outlines: Sequence[Outline] = ()
    snapshots: Snapshots = field(default_factory=dict)
