"""Lab 08's judges, on records."""

from itertools import product

import pytest

import records
from labkit._course.verdict import NotYet
from support import checks_of

checks = checks_of("expand")


def mailing(pairs, *, state="success", **rows):
    """The task `send` mails each of `pairs`. `rows` gives the width of each mapped task."""
    tries = [records.one_try(task_id="pairs", state=state)] + [
        records.one_try(task_id=task_id, map_index=index)
        for task_id, count in ({"send": len(pairs)} | rows).items()
        for index in range(count)
    ]
    calls = [
        records.call(f"/mail/{name}", method="POST", task_id="send", customers=[user])
        for user, name in pairs
    ]
    return records.record(state=state, tries=tries, calls=calls)


ZIPPED = [(1, "knives"), (2, "linen"), (3, "knives"), (1, "pans")]
USERS, LIVE = [1, 2, 3, 4], [(1, "knives"), (1, "linen"), (2, "pans")]
EVERYONE, CAMPAIGNS = range(1, 7), ["linen", "pans"]
#: For each judge, the pairs that it wants and the words of its pass.
JUDGES = {
    "only_the_pairs": (
        lambda record: checks.judge_only_the_pairs(record, ZIPPED),
        ZIPPED,
        "Each of the 4 pairs got one email",
    ),
    "join_upstream": (
        lambda record: checks.judge_join_upstream(record, USERS, LIVE),
        LIVE,
        "the 3 with an active subscription got an email",
    ),
    "cap_the_product": (
        lambda record: checks.judge_cap_the_product(record, EVERYONE, CAMPAIGNS),
        list(product(EVERYONE, CAMPAIGNS)),
        "The run with 12 pairs sent all its emails",
    ),
}


@pytest.mark.parametrize("name", JUDGES)
def test_one_row_and_one_email_for_each_pair_pass(name):
    judge, pairs, words = JUDGES[name]
    assert words in judge(mailing(pairs))


@pytest.mark.parametrize("name", JUDGES)
@pytest.mark.parametrize(
    ("run", "words"),
    [
        (lambda pairs: mailing(pairs[1:]), r"{fewer} of the {n} emails that this run asked for\."),
        (lambda pairs: mailing([*pairs, pairs[0]]), "{n} of the {n} emails .* and 1 that it did"),
        (lambda pairs: mailing([*pairs, (9, "pans")]), "{n} of the {n} emails .* and 1 that it"),
        (lambda pairs: mailing(pairs, send=len(pairs) + 1), "{more} task instances for {n} pairs"),
        (lambda pairs: mailing(pairs, look_up=16), "16 task instances for {n} pairs"),
    ],
    ids=["missing", "twice", "unwanted", "a row that skips", "another task over the product"],
)
def test_each_fault_of_a_mailing_is_named(name, run, words):
    judge, pairs, _ = JUDGES[name]
    count = len(pairs)
    with pytest.raises(NotYet, match=words.format(fewer=count - 1, n=count, more=count + 1)):
        judge(run(pairs))


def test_a_task_that_sends_nothing_may_be_mapped_over_the_users():
    assert "got an email" in checks.judge_join_upstream(mailing(LIVE, look_up=4), USERS, LIVE)


def test_a_run_above_the_cap_that_fails_at_once_passes():
    assert checks.judge_above_the_cap(mailing([], state="failed"), 4, 4) is None


@pytest.mark.parametrize(
    ("record", "rows", "emails", "state"),
    [
        (mailing([]), 0, 0, "success"),
        (mailing([], state="failed", send=16), 16, 0, "failed"),
        (mailing([(1, "pans")], state="failed", send=0), 0, 1, "failed"),
    ],
)
def test_a_run_above_the_cap_must_fail_before_any_work(record, rows, emails, state):
    words = f"4 × 4 pairs. The run created {rows} mapped .* sent {emails} emails, .* `{state}`"
    with pytest.raises(NotYet, match=words):
        checks.judge_above_the_cap(record, 4, 4)
    with pytest.raises(NotYet, match=f"6 × 4 need 8 calls. The run created {rows} mapped"):
        checks.judge_too_many_calls(record, 6, 4)


def test_a_run_that_needs_too_many_calls_and_fails_at_once_passes():
    assert checks.judge_too_many_calls(mailing([], state="failed"), 6, 4) is None


def judge_sale(*, batch=5, users=14, at_once=3, pool=checks.POOL, rows=None, in_a_loop=False):
    """The DAG was given 14 users, and sends both campaigns to the first `users` of them."""
    everyone = list(range(14))
    batches = [
        (name, everyone[:users][start : start + batch])
        for name in CAMPAIGNS
        for start in range(0, users, batch)
    ]
    calls = [
        records.call(
            f"/mail/{name}",
            method="POST",
            task_id="send",
            map_index=0 if in_a_loop else index,
            customers=customers,
            wave=index // at_once,
        )
        for index, (name, customers) in enumerate(batches)
    ]
    tries = [
        records.one_try(task_id="send", map_index=index, pool=pool)
        for index in range(rows or len(calls))
    ]
    record = records.record(tries=tries, calls=calls)
    return checks.judge_map_from_scratch(record, everyone, CAMPAIGNS)


def test_full_batches_in_the_pool_pass():
    assert "all 28 emails in 6 calls, 3 at a time" in judge_sale()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"users": 10}, "20 of the 28 emails"),
        ({"batch": 6}, "one call had 6 users"),
        ({"batch": 4}, "made 8 calls"),
        ({"in_a_loop": True, "rows": 1}, "one task instance made several calls"),
        ({"rows": 28}, "28 task instances for 6 calls"),
        ({"pool": "default_pool"}, "in the pool `default_pool`"),
        ({"at_once": 4}, "kept 4"),
        ({"at_once": 2}, "had to wait"),
    ],
)
def test_each_fault_of_the_sale_is_named(changes, words):
    with pytest.raises(NotYet, match=words):
        judge_sale(**changes)
