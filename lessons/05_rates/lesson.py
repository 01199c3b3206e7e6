# %% [markdown]
# # 05 · A rate-limited API
#
# **Wednesday, 06:40.** The sync of customers' balances is failing with `429: Too Many Requests`. It has a pool, and
# the pool has the right size: the billing provider allows 5 requests at once, and the pool has 5 slots. It worked for a
# year. The only news is that the provider has made its API *faster*.
#
# The provider's terms have two lines, and each applies to an API key:
#
# | Limit | In this lab |
# |---|---|
# | Requests **at once** | 5 |
# | Requests **in a window** of time | 6 in 10 seconds, so that you need not wait for minutes |
#
# The API is a mock, but it keeps real time, and it really refuses. Timings differ a little on each run, so your
# figures will not quite match anyone else's. The findings will, provided that your machine gets through a dozen tiny tasks well
# within one window. Two idle cores need 2 to 5 seconds. If the first plot runs past 8 seconds, close whatever else is running: a
# machine that slow does some of the rate limiting for you.
#
# **Core: 45 minutes.** You will:
#
# - see why no size of pool keeps to a rate;
# - price four ways of waiting after a 429, and two ways of not getting one;
# - charge a customer twice, and make that impossible.
#
# **Going further: 30 minutes.** The limit that a pool does fit, Airflow's jitter, and a retry policy of your own.

# %%
import pandas as pd

import labkit

lab = labkit.start("rates")
lab.pools.set("api_billing_shared", 5)
runs = {}  # kept for the comparison in section 3


def measure(name, dag_id, title):
    """Run a DAG against the limit of 6 in 10 seconds, keep the run, and plot it."""
    lab.billing.configure(requests=6, window=10)
    run = runs[name] = lab.run(dag_id)
    print(f"{name}: {run.state}")
    run.timeline(title=title)


# %% [markdown]
# ## 1. A pool has no clock
#
# The sync fetches 12 customers, each in a task of its own. An answer takes a few milliseconds.

# %%
# %%dag sync
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def sync():
    @task(pool="api_billing_shared")
    def fetch(customer):
        return HttpHook("GET", "billing_api").run(f"/customers/{customer}").json()

    fetch.expand(customer=list(range(1, 13)))


sync()

# %% [markdown]
# **Predict.** The API allows 6 requests in a window, which for this one experiment is a whole minute. How many of the 12
# does it refuse, with a pool of 5? And with a pool of 1?
#
# <details><summary>Answer</summary>
#
# Six, both times. A slot is free again as soon as its task ends, however recently that task called the API.
#
# </details>

# %% anchor="pool-has-no-clock"
lab.billing.configure(requests=6, window=60)
for slots in [1, 5]:
    lab.pools.set("api_billing_shared", slots)
    run = lab.run("sync")
    print(
        f"pool of {slots}: answers by status {run.calls.status.value_counts().sort_index().to_dict()}"
    )

print(run.errors.error.unique().tolist())
run.timeline(limit=6, title="Never more than 5 tasks at once, and still half of them are refused")

# %% [markdown]
# A pool bounds how many tasks run **at once**. The rate follows from that and from something that you do not control:
#
# > requests a second = slots ÷ the seconds that a task takes
#
# Five slots of tasks that take 10 seconds make 30 requests a minute. When the tasks take 1 second, they make 300. That
# is the incident: slow answers had been doing the rate limiting. A faster worker or a quicker scheduler does the same.
# Airflow has no setting for tasks per minute.
#
# ## 2. Four ways to wait
#
# So some requests will be refused, and must be made again later. Each way of doing that has three prices: the **429s** that the
# provider sees, the **slot-seconds** that other tasks cannot use, and the **time** until the work is done.
#
# ### Plain retries
#
# The first thing that anyone tries. `measure`, from the first cell, runs it against 6 requests in 10 seconds.

# %%
# %%dag plain_retries
from datetime import timedelta

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def plain_retries():
    @task(pool="api_billing_shared", retries=20, retry_delay=timedelta(seconds=1))
    def fetch(customer):
        return HttpHook("GET", "billing_api").run(f"/customers/{customer}").json()

    fetch.expand(customer=list(range(1, 13)))


plain_retries()

# %%
measure("plain retries", "plain_retries", "Plain retries keep knocking until the window opens")

# %% [markdown]
# It gets there. But each red bar is a process started, a log written and a request refused, and it took a generous `retries`
# to outlast one short window. A longer `retry_delay` fixes that, if you know the window. With Airflow's default of 5 minutes, this run of seconds would
# take 5 minutes.
#
# ### Backoff
#
# If you do not know the window, wait longer each time. `retry_exponential_backoff` is the factor by which the delay grows. Airflow adds
# some jitter, which section 6 looks into.

# %%
# %%dag backing_off
from datetime import timedelta

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task

BACKOFF = {"retry_delay": timedelta(seconds=2), "retry_exponential_backoff": 2}


@dag
def backing_off():
    @task(pool="api_billing_shared", retries=20, **BACKOFF)
    def fetch(customer):
        return HttpHook("GET", "billing_api").run(f"/customers/{customer}").json()

    fetch.expand(customer=list(range(1, 13)))


backing_off()

# %%
measure("backoff", "backing_off", "Backoff knocks less often, with a longer gap each time")

# %% [markdown]
# Backoff is a guess, and its last gap can end long after the window has opened. Here there is no need to guess. This API's 429 comes with
# a header, `Retry-After`, that says how many seconds are left.
#
# ### Sleep, then raise
#
# The recipe that you will find most often obeys that header inside the task. `check_response` is off so that the hook returns the response, headers and all,
# instead of raising.

# %%
# %%dag sleep_and_raise
import time
from datetime import timedelta

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def sleep_and_raise():
    @task(pool="api_billing_shared", retries=20, retry_delay=timedelta(0))
    def fetch(customer):
        hook = HttpHook("GET", "billing_api")
        response = hook.run(f"/customers/{customer}", extra_options={"check_response": False})
        if response.status_code == 429:
            time.sleep(int(response.headers["Retry-After"]))
        response.raise_for_status()
        return response.json()

    fetch.expand(customer=list(range(1, 13)))


sleep_and_raise()

# %% [markdown]
# **Predict.** Six customers do not fit in the first window. How many 429s are there this time: more than six, six, or fewer?
#
# <details><summary>Answer</summary>
#
# Five. The sleepers fill the pool of 5, so the last task cannot even start until the window has opened.
#
# </details>

# %% anchor="sleeping-fills-pool"
measure("sleep, then raise", "sleep_and_raise", "Sleeping tasks fill the pool for a whole window")
print("429s:", (runs["sleep, then raise"].calls.status == 429).sum())

# %% [markdown]
# That is a cost and a service at once. Five workers do nothing for the rest of the window, and `execution_timeout` counts
# the sleep. But the full pool is a brake on *every* task that wants this API: with 1,000 customers waiting, there would still be only 5
# refusals in each window.
#
# ### A retry policy
#
# Since Airflow 3.3, a task can have a `retry_policy`. Its `evaluate` is given the exception, in the task's own process, and may choose the delay of the next
# try. The task then ends, and waits as a row in the database. The hook's own exception carries no headers, so here too
# `check_response` is off, and `raise_for_status` raises one that does.

# %%
# %%dag with_a_policy
from datetime import timedelta

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import RetryDecision, RetryPolicy, dag, task
from requests import HTTPError


class ObeyRetryAfter(RetryPolicy):
    def evaluate(self, exception, try_number, max_tries, context=None):
        if isinstance(exception, HTTPError) and exception.response.status_code == 429:
            seconds = int(exception.response.headers["Retry-After"])
            return RetryDecision.retry(delay=timedelta(seconds=seconds), reason="rate limit")
        return RetryDecision.default()


@dag
def with_a_policy():
    @task(pool="api_billing_shared", retries=20, retry_policy=ObeyRetryAfter())
    def fetch(customer):
        hook = HttpHook("GET", "billing_api")
        response = hook.run(f"/customers/{customer}", extra_options={"check_response": False})
        response.raise_for_status()
        return response.json()

    fetch.expand(customer=list(range(1, 13)))


with_a_policy()

# %%
measure("retry policy", "with_a_policy", "With a retry policy, the same wait holds no slot")
print("429s:", (runs["retry policy"].calls.status == 429).sum())

# %% [markdown]
# The long red bars have become white space. The delay is stored in `task_instance.retry_delay_override`, which
# `airflow.models.taskinstance:TaskInstance.next_retry_datetime` puts before `retry_delay` and backoff.
#
# The brake has gone with the sleep, though. **Every waiting task is refused once in every window,** and each refusal uses up one of its `retries`, which a
# policy cannot extend. With 60 customers that is, by arithmetic, 54 + 48 + … + 6 = 270 refusals, and 9 retries for the unluckiest. A policy is right for the occasional
# 429. It is no way to work through a backlog.
#
# ## 3. Two ways not to be refused
#
# All four react to a limit that you knew beforehand. **Pacing** keeps to it: one task makes all the requests, and waits
# 10 ÷ 6 seconds after each. Its pool has one slot, because two paced tasks side by side would make twice the rate.

# %%
# %%dag paced
import time

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def paced():
    @task(pool="api_billing_paced")
    def fetch_all(customers):
        hook, balances = HttpHook("GET", "billing_api"), []
        for customer in customers:
            balances.append(hook.run(f"/customers/{customer}").json())
            time.sleep(10 / 6)  # after the last one too, for the sake of the next task
        return balances

    fetch_all(list(range(1, 13)))


paced()

# %%
lab.pools.set("api_billing_paced", 1)
measure("pacing", "paced", "One paced task is never refused")

# %% [markdown]
# **Batching** needs fewer requests in the first place. This API, like many, takes several ids at once: up to 5.

# %%
# %%dag batched
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def batched():
    @task(pool="api_billing_shared")
    def fetch(customers):
        return HttpHook("GET", "billing_api").run("/customers", data={"id": customers}).json()

    fetch.expand(customers=[[1, 2, 3, 4, 5], [6, 7, 8, 9, 10], [11, 12]])


batched()

# %%
measure("batching", "batched", "Three requests fetch all 12 customers")

# %% [markdown]
# **Predict.** Of the six, which let the same task be refused twice? And was pacing, which was never refused, faster than the retry policy?
#
# <details><summary>Answer</summary>
#
# Plain retries and backoff, the two that guess when to come back. And no: pacing spreads 12 requests over two whole windows, whereas
# the policy spends the second window's allowance in its first moments. Over many windows that difference fades, since nothing beats 6 in 10 seconds.
#
# </details>
#
# The comparison covers the runs that you have made. It shows slot-seconds twice: all of them, and the part that tries held on to after they were refused.


# %%
def refusals(run):
    """Each 429, and for how long its try kept the slot afterwards."""
    key = ["map_index", "try_number"]
    refused_at = run.calls.query("status == 429").set_index(key).start
    return (run.tries.set_index(key).end - refused_at).dropna().rename("kept").reset_index()


prices = pd.DataFrame(
    {
        name: {
            "429s received": len(refusals(run)),
            "slot-seconds held": run.slot_seconds,
            "of those, after a 429": refusals(run).kept.sum(),
            "finished after (s)": run.tries.end.max(),
        }
        for name, run in runs.items()
    }
).T

twice = [name for name, run in runs.items() if not refusals(run).map_index.is_unique]
print("a task refused twice: ", twice)
print("never refused:        ", list(prices.index[prices["429s received"] == 0]))
print("most held after a 429:", prices["of those, after a 429"].idxmax())
print("fastest:              ", prices["finished after (s)"].idxmin())
lab.plot(
    prices, title="Each way of waiting pays in refusals, slots or time; batching needs no waiting"
)

# %% [markdown]
# Pacing waits in its one slot by design. Of the four that are refused, only the sleepers *wait* in theirs. The other three pay for starting: a try holds its slot while its process starts, however short its
# request. That price belongs to the machine, so do not carry the order of the first two panels over to yours. A slow worker knocks less often, and pays
# more for each knock: with four busy processes beside them on two cores, plain retries drew only 10 refusals, and held 55 slot-seconds to the sleepers' 61.
#
# Choose in this order:
#
# 1. **Batch,** if the API allows it. It divides the problem, though enough batches will meet the limit again.
# 2. **Pace** what is left, in a pool of 1. Both work on Airflow 2 as well.
# 3. **Add a policy,** or backoff, for the 429s that you cannot foresee, such as when someone else uses the key.
#
# One task for many requests has a weakness, which you are about to inherit: its retry starts again from the first customer.
#
# ## Exercise 1: every customer, once
#
# The check hands `balances` 18 customers. The API allows **6 requests in 5 seconds**, and answers about every fourth with a 503 that
# goes away if you ask again. A 503 uses the allowance too. The provider bills for each record, and is counting your 429s.
#
# - **Every customer is fetched exactly once,** and the run succeeds.
# - **No more than four 429s.**
# - **No more than 30 seconds** from the first request to the last.

# %% starter="every_customer_once"
lab.pools.set("api_billing_shared", 5)

# %% starter="every_customer_once"
# %%dag balances
from datetime import timedelta

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag(params={"customers": [1, 2, 3]})
def balances():
    @task(pool="api_billing_shared", retries=2, retry_delay=timedelta(0))
    def fetch(params):
        hook = HttpHook("GET", "billing_api")
        return [hook.run(f"/customers/{customer}").json() for customer in params["customers"]]

    fetch()


balances()

# %% [markdown] proof="every_customer_once"
# As inherited, it fails its check:

# %% proof="every_customer_once"
lab.check("every_customer_once", force=True)

# %% [markdown] answer="every_customer_once"
# Eighteen customers are four batches, which leaves room in one window for a retry. Each batch is a task, so a retry repeats
# only the request that failed.

# %% answer="every_customer_once"
# %%dag balances
from datetime import timedelta

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag(params={"customers": [1, 2, 3]})
def balances():
    @task
    def batches(params):
        customers = params["customers"]
        return [customers[start : start + 5] for start in range(0, len(customers), 5)]

    @task(pool="api_billing_shared", retries=2, retry_delay=timedelta(0))
    def fetch(customers):
        return HttpHook("GET", "billing_api").run("/customers", data={"id": customers}).json()

    fetch.expand(customers=batches())


balances()

# %% passes="every_customer_once"
lab.check("every_customer_once")

# %%
# Stuck? Remove the # from one of these lines and run the cell.
# lab.hint("every_customer_once")
# lab.check("every_customer_once", force=True).run.calls
# lab.solution("every_customer_once")

# %% [markdown]
# ## 4. A retry that costs money
#
# Reads are safe to repeat. This DAG *charges* four invoices, with the retries that you would give any call over a network.

# %%
# %%dag charge
from datetime import timedelta

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def charge():
    @task(pool="api_billing_shared", retries=2, retry_delay=timedelta(0))
    def pay(number):
        invoice = {"invoice": f"INV-{number}", "customer": number, "cents": 2500}
        HttpHook("POST", "billing_api").run("/charges", json=invoice)

    pay.expand(number=[1, 2, 3, 4])


charge()

# %% [markdown]
# **Predict.** Two of the four requests get `502 Bad Gateway`, and their retries succeed. The run is green. The invoices come to \$100. What are the least and the
# most that can have been taken?
#
# <details><summary>Answer</summary>
#
# \$100 and \$150, and here it is \$150. A 502 says that the *answer* did not reach you. It does not say whether the request was carried out, and these were.
#
# </details>
#
# `run.charges` is the provider's ledger.


# %% anchor="charged-twice"
def takings(dag_id):
    lab.billing.configure(error_every=2)
    run = lab.run(dag_id)
    print(
        f"{run.state}, answers by status {run.calls.status.value_counts().sort_index().to_dict()}"
    )
    print(f"{len(run.charges)} charges for {run.charges.invoice.nunique()} invoices:", end=" ")
    print(f"${run.charges.cents.sum() / 100:.2f}")


takings("charge")

# %% [markdown]
# Nothing in Airflow shows it. A timeout, or a worker that dies after sending, leaves you in the same doubt. And `retries=0` only hands the doubt to whoever
# clears the task in the morning.
#
# Only the provider knows whether it has seen a request before, so help it to tell. Send an **idempotency key**: when a key comes a second time,
# the provider repeats its first answer and does nothing. The key has to be the same on every try. This one names the task instance.

# %%
# %%dag charge_with_key
from datetime import timedelta

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def charge_with_key():
    @task(pool="api_billing_shared", retries=2, retry_delay=timedelta(0))
    def pay(number, ti=None):
        invoice = {"invoice": f"INV-{number}", "customer": number, "cents": 2500}
        key = {"Idempotency-Key": f"{ti.dag_id}/{ti.run_id}/{ti.task_id}/{ti.map_index}"}
        HttpHook("POST", "billing_api").run("/charges", json=invoice, headers=key)

    pay.expand(number=[1, 2, 3, 4])


charge_with_key()

# %%
takings("charge_with_key")

# %% [markdown]
# The same errors and the same retries, and \$100. That key is the usual advice, and it makes *retries* safe. The exercise asks for more.
#
# ## Exercise 2: charge each invoice once
#
# `collect` already sends a key, and customers are still charged twice. **Have every invoice charged exactly once.**
#
# The check does what happens on a bad morning. Some answers are lost. Then the check restarts the scheduler, and triggers a second run on a later date: it moves the tasks' clock forward.
# That run's list repeats some invoices of the first, and adds a new one. And one customer really does owe the same amount twice, on two invoices.

# %% starter="charge_once"
lab.pools.set("api_billing_shared", 5)

# %% starter="charge_once"
# %%dag collect
from datetime import timedelta
from uuid import uuid4

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag(params={"invoices": [{"invoice": "INV-1", "customer": 7, "cents": 2500}]})
def collect():
    @task
    def due(params):
        return params["invoices"]

    @task(pool="api_billing_shared", retries=2, retry_delay=timedelta(0))
    def pay(invoice):
        key = {"Idempotency-Key": str(uuid4())}
        HttpHook("POST", "billing_api").run("/charges", json=invoice, headers=key)

    pay.expand(invoice=due())


collect()

# %% [markdown] proof="charge_once"
# As inherited, it fails its check:

# %% proof="charge_once" anchor="key-for-each-try"
lab.check("charge_once", force=True)

# %% [markdown] answer="charge_once"
# What must happen once is the charging of an invoice, so the key names the invoice and nothing else. If you must shorten a key, use `hashlib`. Python's `hash` of a string changes when the process restarts.

# %% answer="charge_once"
# %%dag collect
from datetime import timedelta

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag(params={"invoices": [{"invoice": "INV-1", "customer": 7, "cents": 2500}]})
def collect():
    @task
    def due(params):
        return params["invoices"]

    @task(pool="api_billing_shared", retries=2, retry_delay=timedelta(0))
    def pay(invoice):
        key = {"Idempotency-Key": f"charge/{invoice['invoice']}"}
        HttpHook("POST", "billing_api").run("/charges", json=invoice, headers=key)

    pay.expand(invoice=due())


collect()

# %% passes="charge_once"
lab.check("charge_once")

# %%
# Stuck? Remove the # from one of these lines and run the cell.
# lab.hint("charge_once")
# lab.check("charge_once", force=True).run.charges
# lab.solution("charge_once")

# %% [markdown]
# That is the core. If you stop here, read **Take to production** at the end first.
#
# # Going further
#
# ## 5. The limit that a pool does fit
#
# Was the pool of 5 useless, then? The provider's other limit is on requests at once, and it bites when answers are slow, as those for monthly
# reports are. The lab holds these until the scheduler has started all that it may.

# %%
# %%dag reports
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def reports():
    @task(pool="api_billing_shared")
    def fetch(month):
        hook = HttpHook("GET", "billing_api")
        response = hook.run(f"/reports/{month}", extra_options={"check_response": False})
        if not response.ok:
            raise RuntimeError(f"{response.status_code} {response.text}")

    fetch.expand(month=list(range(1, 9)))


reports()

# %% anchor="concurrency-limit"
lab.billing.configure(requests=100, window=60, concurrent=5)
for slots in [8, 5]:
    lab.pools.set("api_billing_shared", slots)
    run = lab.run("reports")
    refused = run.calls.query("status == 429")
    print(
        f"pool of {slots}: {len(refused)} refused, {refused.retry_after.count()} with Retry-After",
        *run.errors.error.unique(),
        sep="\n  ",
    )

# %% [markdown]
# For this limit a pool is exact. The status is the same 429, but it has no `Retry-After`, since the provider cannot know when your other requests will end. So
# read the body of a 429 before you choose a fix, and never count on the header. Both limits belong to the *key*, so make one pool for each key, and
# give Airflow a key that the shop's checkout does not use.
#
# ## 6. Jitter that moves in step
#
# Clients that fail together and wait equally long come back together. **Jitter,** a random addition to each delay, is meant to scatter them, and Airflow's backoff has it built in.
# It is not drawn at random, though, but made from a hash of the DAG's id, the task's id, the logical date and the try's number.
# Here are five mapped instances of one task, and five separate tasks. Each fails once, with a `retry_delay` of 7 seconds.

# %%
# %%dag jitter
from datetime import timedelta

from airflow.sdk import dag, task


@task(retries=1, retry_delay=timedelta(seconds=7), retry_exponential_backoff=2)
def refused(number, ti=None):
    if ti.try_number == 1:
        raise ConnectionError("429")


@dag
def jitter():
    refused.override(task_id="mapped").expand(number=list(range(5)))
    for number in range(5):
        refused.override(task_id=f"separate_{number}")(number)


jitter()

# %% [markdown]
# **Predict.** Which come back scattered: the mapped instances, the separate tasks, or both?
#
# <details><summary>Answer</summary>
#
# Only the separate tasks. The mapped instances all get the same delay.
#
# </details>

# %% anchor="jitter-in-step"
run = lab.run("jitter")

tries = run.tries.set_index(["try_number", "task_id", "map_index"])
delays = tries.scheduled[2] - tries.end[1]
for kind in ["mapped", "separate"]:
    own = delays.filter(like=kind)
    print(f"{kind}: the delays differ by more than 2.5 s: {own.max() - own.min() > 2.5}")
run.timeline(title="Jitter scatters separate tasks, and leaves mapped instances in step")

# %% [markdown]
# **The map index is not in the hash** that `airflow.models.taskinstance:TaskInstance.next_retry_datetime` takes,
# so a thousand mapped instances that fail together return together. A pool then lets them through a
# few at a time. To really scatter them, add `random.uniform` to the delay in a retry policy.
#
# Note too that jitter only lengthens: with backoff on, the first delay is between `retry_delay` and twice that.
#
# ## Exercise 3: a policy for a real API
#
# Section 2's policy believes that `Retry-After` is always a number. The standard also allows a date, such as `Wed, 04 Mar 2026 06:40:00 GMT`, and the header may be
# missing. When a policy raises, Airflow logs that and uses `retry_delay`, so nobody has noticed. **Fix the policy.**
#
# | Answer | The task should |
# |---|---|
# | 429 with `Retry-After`, in either form | try again at that time, or up to 30 seconds later |
# | any other 4xx | fail at once: from this API it means that the request is wrong, and will be wrong next time |
# | anything else, such as a 503, or a 429 without the header | try again after its `retry_delay` of a minute |
#
# The check's window is up to 50 minutes long. It does not wait, but reads when Airflow plans each next try.

# %% starter="honour_retry_after"
lab.pools.set("api_billing_shared", 5)

# %% starter="honour_retry_after"
# %%dag patient_sync
from datetime import timedelta

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import RetryDecision, RetryPolicy, dag, task
from requests import HTTPError


class BillingPolicy(RetryPolicy):
    def evaluate(self, exception, try_number, max_tries, context=None):
        if isinstance(exception, HTTPError) and exception.response.status_code == 429:
            seconds = int(exception.response.headers["Retry-After"])
            return RetryDecision.retry(delay=timedelta(seconds=seconds))
        return RetryDecision.default()


RETRIES = {"retries": 5, "retry_delay": timedelta(minutes=1), "retry_policy": BillingPolicy()}


@dag(params={"customers": [1, 2]})
def patient_sync():
    @task
    def customers(params):
        return params["customers"]

    @task(pool="api_billing_shared", **RETRIES)
    def fetch(customer):
        hook = HttpHook("GET", "billing_api")
        response = hook.run(f"/customers/{customer}", extra_options={"check_response": False})
        response.raise_for_status()
        return response.json()

    fetch.expand(customer=customers())


patient_sync()

# %% [markdown] proof="honour_retry_after"
# As inherited, it fails its check:

# %% proof="honour_retry_after" anchor="retry-after-date"
lab.check("honour_retry_after", force=True)

# %% [markdown] answer="honour_retry_after"
# The standard library reads the date. The few random seconds are the jitter that section 6 found missing. The cap is there because
# `max_retry_delay` does not bound a policy's delay, and one wrong header could park the task for days.

# %% answer="honour_retry_after"
# %%dag patient_sync
import random
import time
from datetime import timedelta
from email.utils import parsedate_to_datetime

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import RetryDecision, RetryPolicy, dag, task
from requests import HTTPError


def seconds_left(header):
    if header.isdigit():
        return int(header)
    return max(parsedate_to_datetime(header).timestamp() - time.time(), 0)


class BillingPolicy(RetryPolicy):
    def evaluate(self, exception, try_number, max_tries, context=None):
        if not isinstance(exception, HTTPError):
            return RetryDecision.default()
        status = exception.response.status_code
        if status == 429 and (header := exception.response.headers.get("Retry-After")):
            seconds = min(seconds_left(header), 3600) + random.uniform(0, 5)
            return RetryDecision.retry(delay=timedelta(seconds=seconds))
        if status < 500 and status != 429:
            return RetryDecision.fail(reason=f"{status} will not go away")
        return RetryDecision.default()


RETRIES = {"retries": 5, "retry_delay": timedelta(minutes=1), "retry_policy": BillingPolicy()}


@dag(params={"customers": [1, 2]})
def patient_sync():
    @task
    def customers(params):
        return params["customers"]

    @task(pool="api_billing_shared", **RETRIES)
    def fetch(customer):
        hook = HttpHook("GET", "billing_api")
        response = hook.run(f"/customers/{customer}", extra_options={"check_response": False})
        response.raise_for_status()
        return response.json()

    fetch.expand(customer=customers())


patient_sync()

# %% passes="honour_retry_after"
lab.check("honour_retry_after")

# %%
# Stuck? Remove the # from one of these lines and run the cell.
# lab.hint("honour_retry_after")
# lab.check("honour_retry_after", force=True).run.calls
# lab.solution("honour_retry_after")

# %% [markdown]
# # Take to production
#
# - **Read which limit you have.** A pool keeps a limit on requests at once. It does not keep a rate.
# - **Make one pool for each API key,** and give Airflow a key of its own.
# - **Batch, then pace, then retry.** Pace at some 80% of the allowance, to leave room for retries.
# - **Let a task be as much work as you are willing to repeat.**
# - **Wait long in a retry policy, not in `sleep`.** A pause of seconds is cheaper inside the task than a new try is.
# - **Do not retry a request that is wrong.** Some APIs mean "try again" by 408, 409 or 425, so read yours. On Airflow 2, raise `AirflowFailException`.
# - **Give every write a key made of business facts,** and find out how long the provider remembers keys. A task cleared after that is a new charge.
#
# For a provider that allows 100 requests a minute:
#
# ```json
# {
#   "api_billing_paced": {
#     "slots": 1,
#     "description": "Key 'airflow', 100 a minute. Each task paces itself to 80, so a second slot breaks the limit.",
#     "include_deferred": true
#   }
# }
# ```
#
# ```python
# from copperpot.billing import BillingPolicy, fetch_batch  # the policy is exercise 3's
#
#
# @task(
#     pool="api_billing_paced",
#     retries=5,
#     retry_policy=BillingPolicy(),
#     retry_delay=timedelta(seconds=30),  # this and the next two, when the policy has no opinion
#     retry_exponential_backoff=2,
#     max_retry_delay=timedelta(minutes=10),
#     execution_timeout=timedelta(minutes=5),
# )
# def fetch(batches):  # some 50 requests: under a minute to repeat
#     for batch in batches:
#         fetch_batch(batch)
#         time.sleep(60 / 80)
# ```
#
# **How this lab differs from your installation.** This API's window opens with the first request, and a refusal uses none of the allowance. Others use a sliding window or a
# bucket of tokens, and some count refusals or suspend a key that draws many. Your tasks probably take seconds to start, which lowers the rate that a pool gives and raises the price
# of each retry. Here, a 503 means that nothing was done and a 502 that everything was. A real status promises neither.
#
# **On Airflow 2** there is no retry policy, so a task cannot choose the delay of its next try. Batch and pace as above, set `retry_delay` to the API's window, and raise `AirflowFailException` for a request that is wrong.
