"""What one `why` command found, whichever way it is shown."""

from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import urlencode

from dag_triage.model import Snapshot
from dag_triage.sources.api import route
from dag_triage.why.findings import Finding

ALL_MOVES, STUCK, FAILED, CANNOT_TELL = 0, 1, 2, 3


@dataclass(frozen=True)
class Result:
    #: It ends in a slash.
    url: str
    release: str
    snapshot: Snapshot
    findings: Sequence[Finding]
    #: What is worth knowing even if nothing waits.
    notes: Sequence[str] = ()

    @property
    def exit_code(self) -> int:
        outlooks = {finding.stuck for finding in self.findings}
        if True in outlooks:
            return STUCK
        return CANNOT_TELL if None in outlooks or self.snapshot.gaps else ALL_MOVES

    def link(self, finding: Finding) -> str:
        """To its page in Airflow's UI."""
        if self.snapshot.version < (3, 0):
            query = {"dag_run_id": finding.run_id}
            if finding.task_id:
                query["task_id"] = finding.task_id
            return f"{self.url}{route('dags', finding.dag_id, 'grid')}?{urlencode(query)}"
        parts = ["dags", finding.dag_id, "runs", finding.run_id]
        if finding.task_id:
            parts += ["tasks", finding.task_id, *(["mapped"] if finding.map_index >= 0 else [])]
        return self.url + route(*parts)
