"""A DAG file needs, while it is parsed, a file that one of its own tasks orders."""

from labkit._course.drills.evidence import Evidence
from labkit._course.drills.stage import Stage
from labkit._course.drills.variant import Variant
from labkit._course.verdict import NotYet


def has_symptom(seen: Evidence, variant: Variant) -> bool:
    tonight = variant.days(2)[1]
    ran = {run.dag_id for run in seen.runs if run.day == tonight and run.state == "success"}
    return ran == set(variant.others)


def after_night(stage: Stage) -> None:
    for call in stage.evidence().calls:
        if call.service == "dag-processor" and call.path.endswith(str(stage.days[-1])):
            raise NotYet(
                seen=f"the DAG processor sent `{call.method} {call.path}`.",
                wanted="no request while a file is parsed. When one fails, that feed has no run.",
            )
