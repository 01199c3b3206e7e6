# %% [markdown]
# # What if we resized the pool?
#
# `LOOKUPS` lookups use a pool of `SLOTS` slots. Each lookup takes one slot, and keeps one API worker of the inventory
# API busy. The API's owners allow 8 busy API workers.

# %% tags=["parameters"]
SLOTS = 8  # the size of the pool
LOOKUPS = 16  # how many calls the DAG has to make

# %%
import labkit

lab = labkit.start("pools")
limits = {"API workers busy at the peak": 8}

# %%
# %%dag lookups
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag(max_active_tasks=32, params={"count": 1})
def lookups():
    @task
    def products(params):
        return list(range(params["count"]))

    @task(pool="api_inventory_shared")
    def look_up(number):
        HttpHook("GET", "inventory_api").run(f"/stock/CP-{number}")

    look_up.expand(number=products())


lookups()

# %% tags=["headline"]
lab.pools.set("api_inventory_shared", SLOTS)
run = lab.run("lookups", conf={"count": LOOKUPS})
run.timeline(
    limit=8, title=f"Slots in the pool: {SLOTS}. Peak of busy API workers: {run.peak_load}"
)

headline = {
    "API workers busy at the peak": run.peak_load,
    "finished after (s)": round(float(run.tries.end.max()), 1),
}
print(headline)

# %% [markdown]
# The peak load equals the pool's size, unless there are fewer lookups than slots. The run succeeds at every size, so Airflow
# cannot tell you which size is right. Ask the API's owners. The count is exact, but the seconds are not typical: these calls
# are so short that Airflow spends most of the time on starting tasks.
