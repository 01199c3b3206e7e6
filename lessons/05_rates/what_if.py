# %% [markdown]
# # What if the pool were smaller?
#
# The sync fetches 12 customers through a pool of `SLOTS` slots, and does not retry. The API allows `ALLOWED` requests per
# minute. Its concurrency limit is set to 12, so that every 429 comes from the rate limit.

# %% tags=["parameters"]
SLOTS = 5  # the size of the pool
ALLOWED = 6  # requests that the API allows per minute

# %%
import labkit

lab = labkit.start("rates")
limits = {}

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

# %% tags=["headline"]
lab.billing.configure(requests=ALLOWED, window=60, concurrent=12)
lab.pools.set("api_billing_shared", SLOTS)
run = lab.run("sync")
refused = int((run.calls.status == 429).sum())
run.timeline(limit=ALLOWED, title=f"With a pool of {SLOTS}, the API refused {refused} of 12")

headline = {"requests refused": refused, "finished after (s)": round(float(run.tries.end.max()), 1)}
print(headline)

# %% [markdown]
# If the run fits in one window, the pool's size changes only how soon the 429s come. Their number depends only on the
# API's rate limit. A pool limits concurrency, not the rate.
