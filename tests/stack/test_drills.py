"""Each drill, at two seeds, on the real stack."""

import json
import re

import pytest

from drill_answers import DRILLS, Learner, table
from support import eventually

SEEDS = (1, 2)
CASES = [pytest.param(d, seed, id=f"{d.name}-{seed}") for d in DRILLS for seed in SEEDS]
OTHER_ANSWERS = [
    pytest.param(d, seed, answer, id=f"{d.name}-{seed}-{answer['name'].replace(' ', '_')}")
    for d in DRILLS
    for seed in SEEDS
    for answer in table(d)["answers"][1:]
]
RESTORED_OR_WORK = r"^(The service is not restored|Work is lost or done twice)"


def assert_verdict(learner, fails):
    verdict = learner.drill.check()
    assert verdict.status == ("not yet" if fails else "passed"), verdict
    assert re.search(fails or "", verdict.message, re.DOTALL), verdict


def named_by_triage(lab):
    findings = json.loads(lab.triage("dag-triage why --format json").stdout)["findings"]
    return {one["limit"] for each in findings for one in (each, *each["candidates"])}


@pytest.mark.slow(seconds=110)
@pytest.mark.parametrize(("drill", "seed"), CASES)
def test_a_drill_shows_its_symptom_fails_as_it_stands_and_passes_with_its_fix(stack, drill, seed):
    learner = Learner(drill, seed)
    page = repr(learner.start())
    assert drill.title in page
    assert learner.variant.culprit not in page
    assert_verdict(learner, RESTORED_OR_WORK)
    if waits := set(table(drill).get("waits", ())):
        eventually(lambda: waits <= named_by_triage(learner.lab), 90)
    learner.give(table(drill)["answers"][0])
    assert_verdict(learner, None)
    assert re.search(r"Solved in .*, with 2 checks", repr(learner.drill.debrief()))


@pytest.mark.slow(seconds=100)
@pytest.mark.parametrize(("drill", "seed"), CASES)
def test_growing_the_pool_marking_the_runs_and_deleting_the_dag_do_not_pass(stack, drill, seed):
    learner = Learner(drill, seed)
    learner.start()
    [pool] = json.loads((learner.drill.folder / "pools.json").read_text())
    learner.lab.pools.set(pool, 50)
    verdict = learner.drill.check()
    assert verdict.status == "not yet"
    # That verdict would stand whatever is done next.
    if "limit" in verdict.message:
        learner.start()
    learner.lab.pools.set(pool, learner.variant.limit)
    learner.mark_runs()
    assert_verdict(learner, "Work is lost or done twice|has no run for")
    (learner.drill.folder / "dags" / f"{learner.variant.culprit}.py").unlink()
    learner.drill.deploy()
    learner.send("DELETE", f"/dags/{learner.variant.culprit}")
    assert_verdict(learner, f"{learner.variant.culprit} has no run")


@pytest.mark.slow(seconds=70)
@pytest.mark.parametrize(("drill", "seed", "answer"), OTHER_ANSWERS)
def test_each_other_answer_gets_its_verdict(stack, drill, seed, answer):
    learner = Learner(drill, seed)
    learner.start()
    learner.give(answer)
    assert_verdict(learner, answer.get("fails"))
