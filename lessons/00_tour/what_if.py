# %% [markdown]
# # What if the DAG allowed more tasks at once?
#
# The morning's stock check again, with `PRODUCTS` lookups and `max_active_tasks=ACTIVE`.

# %% tags=["parameters"]
ACTIVE = 2  # the DAG's max_active_tasks
PRODUCTS = 8  # how many lookups it makes

# %%
import labkit

lab = labkit.start("tour")
limits = {}

# %% tags=["headline"]
# %%dag stock_check --using ACTIVE PRODUCTS
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag(max_active_tasks=ACTIVE)
def stock_check():
    @task
    def look_up(number):
        HttpHook("GET", "inventory_api").run(f"/stock/CP-{number}")

    look_up.expand(number=list(range(PRODUCTS)))


stock_check()

# %% tags=["headline"]
run = lab.run("stock_check")
run.timeline(limit=ACTIVE, title=f"With max_active_tasks={ACTIVE}, {run.peak_concurrency} at once")

headline = {"most calls at once": run.peak_concurrency}
print(headline)

# %% [markdown]
# The peak is the smaller of the limit and the work. Whatever does not fit waits as a light grey bar, in `scheduled`.
