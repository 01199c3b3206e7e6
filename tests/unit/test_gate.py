"""The gate's rule on made-up observations. tests/stack runs it against the real scheduler."""

import asyncio
from datetime import UTC, datetime

from services import gate as gate_module
from services.caller import Caller
from services.gate import Gate, HeldCalls
from services.scheduler_watch import Observation

FIRST, SECOND = (Caller("dag", "run", "task", index, 1) for index in (0, 1))


def seen(loop, *, running=(FIRST,), starting=False, summary="", deferred=()):
    at = datetime.fromtimestamp(loop, UTC)
    tries = {str(each): each for each in running}
    return Observation(tries, starting, at, summary, at, frozenset(deferred))


def outcome(observations, waiting=()):
    async def play():
        calls = HeldCalls()
        gate, ticket = Gate([calls]), calls.hold(FIRST)
        for observation in observations:
            gate.update(observation, waiting=set(waiting))
        return ticket.result().reason if ticket.done() else "held"

    return asyncio.run(play())


def test_opens_after_three_quiet_loops_and_no_sooner():
    assert outcome(map(seen, range(3))) == "held"
    assert outcome(map(seen, range(4))) == "settled"


def test_stays_shut_while_the_scheduler_stands_still():
    assert outcome([seen(0)] * 50) == "held"


def test_stays_shut_while_a_task_is_on_its_way():
    assert outcome(seen(loop, starting=True) for loop in range(50)) == "held"
    assert outcome(seen(loop, running=(FIRST, SECOND)) for loop in range(50)) == "held"


def test_waits_for_the_triggerers_call_but_not_for_a_sensor():
    assert outcome(seen(loop, deferred=[SECOND]) for loop in range(50)) == "held"
    both = [seen(loop, running=(FIRST, SECOND)) for loop in range(4)]
    assert outcome(both, waiting=[SECOND]) == "settled"


def test_any_change_starts_the_count_again():
    assert outcome(seen(loop, summary=str(loop // 3)) for loop in range(50)) == "held"


def test_says_so_when_it_gives_up_waiting(monkeypatch):
    monkeypatch.setattr(gate_module, "PATIENCE_SECONDS", -1)
    assert outcome([seen(0, starting=True)]) == "impatient"


def test_an_identity_survives_its_header():
    caller = Caller("café", "manual__2026-03-01T00:00:00+00:00/x", "group.task", -1, 3)
    assert caller.to_header().isascii()
    assert Caller.from_header(caller.to_header()) == caller
