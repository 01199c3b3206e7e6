# %% [markdown]
# # What if there were more sensors than slots?
#
# `SENSORS` sensors share a pool of `SLOTS` with the task that uploads their file. The sensors start first.
# Can the upload start?

# %% tags=["parameters"]
SLOTS = 2  # the size of the pool
SENSORS = 2  # how many sensors wait for the file, in poke mode

# %%
import labkit

lab = labkit.start("sensors")
limits = {}

# %% tags=["headline"]
# %%dag waiting --using SENSORS
from airflow.providers.http.hooks.http import HttpHook
from airflow.providers.http.sensors.http import HttpSensor
from airflow.sdk import DAG, task

IN_THE_POOL = {"pool": "api_supplier_shared"}
WAIT = {"http_conn_id": "supplier", "poke_interval": 3, "timeout": 3600}

with DAG("waiting", default_args=IN_THE_POOL):
    for number in range(SENSORS):
        HttpSensor(task_id=f"sensor_{number}", endpoint="/files/stock.csv", **WAIT)

with DAG("delivery", default_args=IN_THE_POOL):

    @task
    def upload():
        HttpHook("PUT", "supplier").run("/files/stock.csv")

    upload()

# %% tags=["headline"]
lab.supplier.configure()
lab.pools.set("api_supplier_shared", SLOTS)
run = lab.trigger("waiting", "delivery")
tries = run.tries
run.stop()

headline = {
    "slots that sensors took": int(tries.query("dag_id == 'waiting'").start.count()),
    "uploads that started": int(tries.query("dag_id == 'delivery'").start.count()),
}
print(headline)

# %% [markdown]
# The upload starts only if the pool has more slots than there are sensors. So a larger pool fixes the deadlock only until
# someone adds a sensor. A mode that releases its slot between pokes fixes it for any number of sensors.
