"""Lab 08's exercises. Each is judged on the emails sent, and on the task instances created."""

from collections import Counter
from collections.abc import Sequence
from itertools import product
from math import ceil
from typing import Any

from labkit._clients.airflow import RunRefusedError
from labkit._course.checking import judging, shop_data
from labkit._course.checking.check_context import CheckContext
from labkit._course.exercise import DagExercise
from labkit._course.verdict import NotYet
from labkit._evidence.record import Record

POOL = "api_mail_shared"
CAP = 12
CAMPAIGNS = ("kettles", "knives", "linen", "pans")
#: For `map_from_scratch`: the users in a call, the calls in a run, and the size of the pool.
BATCH, MAX_CALLS, SLOTS = 5, 6, 3

#: A user and a campaign.
Pair = tuple[int, str]


def _mapped_rows(record: Record) -> int:
    """The size of the largest mapped task. A right answer may have several mapped tasks."""
    return max((each.map_index + 1 for each in record.tries), default=0)


def _require_pairs(record: Record, pairs: Sequence[Pair], *, users: int = 0) -> None:
    """A task that sends nothing may have one instance for each of the `users`."""
    judging.require_each_once(record.emails, pairs, "emails")
    senders = {call.task_id for call in record.calls if call.customers}
    for task_id, rows in Counter(task for task, _ in _instances(record)).most_common():
        if rows > (len(pairs) if task_id in senders else max(len(pairs), users)):
            raise NotYet(
                seen=f"the emails were right, but there were {rows} task instances for "
                f"{len(pairs)} pairs.",
                wanted="no task instance for a pair that gets no email. The scheduler must create "
                "each row, even if the task then does nothing.",
            )


def _instances(record: Record) -> set[tuple[str, int]]:
    return {(each.task_id, each.map_index) for each in record.tries}


def _what_was_done(record: Record) -> str:
    return (
        f"The run created {_mapped_rows(record)} mapped task instances, sent "
        f"{len(record.emails)} emails, and ended as `{record.state}`."
    )


def only_the_pairs(context: CheckContext) -> str:
    users = shop_data.customers(context.random, 3)
    campaigns = shop_data.campaigns(context.random, 3)
    # A user and a campaign each occur twice, so that no dictionary can hold the pairs.
    users, campaigns = [*users, users[0]], [campaigns[1], *campaigns]
    context.random.shuffle(pairs := list(zip(users, campaigns, strict=True)))
    conf = {"users": [user for user, _ in pairs], "campaigns": [name for _, name in pairs]}
    return judge_only_the_pairs(context.run_to_success(["win_back"], conf), pairs)


def judge_only_the_pairs(record: Record, pairs: Sequence[Pair]) -> str:
    _require_pairs(record, pairs)
    return "Each of the 4 pairs got one email, and no other pair got a task instance."


def join_upstream(context: CheckContext) -> str:
    context.start_afresh()
    campaigns = context.random.sample(CAMPAIGNS, 3)
    rows = context.rows(
        """SELECT customer_id, array_agg(campaign), bool_or(cancelled) FROM subscriptions
           WHERE campaign = ANY(%s) GROUP BY 1 ORDER BY 1""",
        [campaigns],
        database="users",
    )
    # One user of each kind, so that the counts in a verdict are the same for any seed.
    two, one, cancelled = (
        context.random.choice([row for row in rows if (len(row[1]), row[2]) == kind])
        for kind in ((2, False), (1, False), (1, True))
    )
    # And one whose only active subscription is to a campaign that was not asked for.
    live = context.rows(
        "SELECT customer_id FROM subscriptions WHERE NOT cancelled", database="users"
    )
    other = context.random.choice(sorted({row[0] for row in live} - {row[0] for row in rows}))
    users = context.random.sample([two[0], one[0], cancelled[0], other], 4)
    pairs = [(user, name) for user, names, _ in (two, one) for name in names]
    record = context.run_to_success(["newsletter"], {"users": users, "campaigns": campaigns})
    return judge_join_upstream(record, users, pairs)


def judge_join_upstream(record: Record, users: Sequence[int], pairs: Sequence[Pair]) -> str:
    """The DAG was given `users`, and `pairs` are their subscriptions that need an email."""
    _require_pairs(record, pairs, users=len(users))
    return (
        "Of 12 possible pairs, the 3 with an active subscription got an email. No other pair got "
        "a task instance."
    )


def cap_the_product(context: CheckContext) -> str:
    for users, campaigns in ((4, 4), (CAP + 1, 1)):
        conf = {
            "users": shop_data.customers(context.random, users),
            "campaigns": shop_data.campaigns(context.random, campaigns),
        }
        try:
            record = context.run_to_the_end([("announce", conf)])
        except RunRefusedError:
            # A `Param` that limits a list stops the work even earlier than a task can.
            continue
        judge_above_the_cap(record, users, campaigns)
    everyone, names = shop_data.customers(context.random, 6), shop_data.campaigns(context.random, 2)
    record = context.run_to_success(["announce"], {"users": everyone, "campaigns": names})
    return judge_cap_the_product(record, everyone, names)


def judge_above_the_cap(record: Record, users: int, campaigns: int) -> None:
    if record.state != "failed" or record.emails or _mapped_rows(record):
        raise NotYet(
            seen=f"the lists had {users} × {campaigns} pairs. {_what_was_done(record)}",
            wanted=f"above {CAP} pairs, the run fails. It creates no mapped task instance, and "
            "sends no email.",
        )


def judge_cap_the_product(record: Record, users: Sequence[int], campaigns: Sequence[str]) -> str:
    """For the last run, which is exactly at the cap."""
    _require_pairs(record, list(product(users, campaigns)))
    return (
        "Both runs above the cap failed, with no mapped task instance. "
        f"The run with {CAP} pairs sent all its emails."
    )


def map_from_scratch(context: CheckContext) -> str:
    def lists(users: int, campaigns: int) -> dict[str, Any]:
        return {
            "users": shop_data.customers(context.random, users),
            "campaigns": shop_data.campaigns(context.random, campaigns),
        }

    context.lab.pools.set(POOL, SLOTS)
    # The first has fewer pairs than the run that must succeed. The second needs one call too many.
    for users, campaigns in ((BATCH + 1, 4), (BATCH * MAX_CALLS + 1, 1)):
        try:
            record = context.run_to_the_end([("spring_sale", lists(users, campaigns))])
        except RunRefusedError:
            continue
        judge_too_many_calls(record, users, campaigns)
    conf = lists(3 * BATCH - 1, 2)
    record = context.run_to_success(["spring_sale"], conf)
    return judge_map_from_scratch(record, conf["users"], conf["campaigns"])


def judge_too_many_calls(record: Record, users: int, campaigns: int) -> None:
    if record.state != "failed" or record.emails or _mapped_rows(record):
        raise NotYet(
            seen=f"lists of {users} × {campaigns} need {ceil(users / BATCH) * campaigns} calls. "
            + _what_was_done(record),
            wanted=f"above {MAX_CALLS} calls, the run fails. It creates no mapped task instance, "
            "and sends no email.",
        )


def judge_map_from_scratch(record: Record, users: Sequence[int], campaigns: Sequence[str]) -> str:
    """For the last run, which needs exactly `MAX_CALLS` calls."""
    judging.require_each_once(record.emails, list(product(users, campaigns)), "emails")
    calls = [call for call in record.calls if call.customers]
    if (largest := max(len(call.customers) for call in calls)) > BATCH:
        raise NotYet(seen=f"one call had {largest} users.", wanted=f"at most {BATCH} in a call.")
    if len(calls) > MAX_CALLS:
        raise NotYet(
            seen=f"the run made {len(calls)} calls.",
            wanted=f"as few calls as possible, which is {MAX_CALLS} for these lists.",
        )
    senders = {(call.task_id, call.map_index) for call in calls}
    if len(senders) < len(calls):
        raise NotYet(
            seen="one task instance made several calls.",
            wanted="each call has its own task instance, so that a retry repeats only one batch.",
        )
    if _mapped_rows(record) > MAX_CALLS:
        raise NotYet(
            seen=f"a mapped task had {_mapped_rows(record)} task instances for {len(calls)} calls.",
            wanted="no mapped task has more task instances than there are calls.",
        )
    for each in record.tries:
        if (each.task_id, each.map_index) in senders and each.pool != POOL:
            raise NotYet(
                seen=f"`{each.task_id}` made its calls in the pool `{each.pool}`.",
                wanted=f"the calls use `{POOL}`, so that other DAGs share the same limit.",
            )
    judging.require_within(record, SLOTS)
    judging.require_no_slack(record, SLOTS)
    return (
        "Both runs above the cap failed, with no mapped task instance. The last run sent all "
        f"{len(record.emails)} emails in {len(calls)} calls, {SLOTS} at a time."
    )


EXERCISES = [
    DagExercise(
        name="only_the_pairs",
        dag_id="win_back",
        procedure=only_the_pairs,
        starter_pools={POOL: 16},
        minutes=6,
        hints=(
            "With two arguments, `expand` uses every combination. You need one list, in which "
            "each item is a pair.",
            "Build that list in a task, and pass it to `expand_kwargs`. Or use "
            "`users().zip(campaigns())`.",
            'Return `[{"user": u, "campaign": c} for u, c in zip(users, campaigns, strict=True)]` '
            "from a task `pairs`. Then write `send.expand_kwargs(pairs(users(), campaigns()))`.",
        ),
        lesson="Airflow's `zip` stops at the end of the shorter list, with no error. Python's "
        "`zip` with `strict=True` raises an error. Use it when two lists must have the same "
        "length.",
    ),
    DagExercise(
        name="join_upstream",
        dag_id="newsletter",
        procedure=join_upstream,
        starter_pools={POOL: 16},
        minutes=9,
        hints=(
            "The starter queries the database once for each pair, after the expansion. Query it "
            "once, before the expansion.",
            "psycopg turns a list into an array, so `WHERE customer_id = ANY(%(users)s)` works. "
            "Leave out the cancelled subscriptions.",
            "In a task `pairs`, select `customer_id, campaign` with `get_records`. Make a "
            "dictionary from each row, and pass the list to `send.expand_kwargs`.",
        ),
        lesson="A database can discard a pair in about a microsecond. To discard the same pair, "
        "Airflow needs a row, a scheduling decision and a process.",
    ),
    DagExercise(
        name="cap_the_product",
        dag_id="announce",
        procedure=cap_the_product,
        starter_pools={POOL: 16},
        minutes=7,
        hints=(
            "Two short lists can have a large product. Which task could know both lengths?",
            "A task that gets both lists can raise an exception. `send` must be downstream of "
            "that task. Do not shorten the list, because nobody would notice the missing emails.",
            "In a task `pairs`, raise `AirflowFailException` if `len(users) * len(campaigns)` is "
            "above the cap. Otherwise return the pairs, and pass them to `expand_kwargs`.",
        ),
        lesson="Multiply the lengths before you build the list, and put the numbers in the error "
        "message. `AirflowFailException` prevents retries, which would get the same lists.",
    ),
    DagExercise(
        name="map_from_scratch",
        dag_id="spring_sale",
        procedure=map_from_scratch,
        minutes=14,
        hints=(
            "You need two tasks. One builds a list with an item for each call. The other is "
            "mapped over that list, and makes one call.",
            "For each campaign, cut the users into slices of 5. Compare the total number of "
            "slices with the cap, before you return them. `batched_blast` in section 4 is similar.",
            'In a task `batches`, build dictionaries such as `{"campaign": c, "users": '
            "users[start : start + 5]}`. Raise `AirflowFailException` if there are more than 6. "
            'Give `send` `pool="api_mail_shared"`, and write `send.expand_kwargs(batches())`.',
        ),
        lesson="The batches keep the number of rows small. The cap protects the scheduler when "
        "the lists grow. The pool protects the mail API and the worker processes.",
    ),
]
