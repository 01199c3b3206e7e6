# %% [markdown]
# # What if marketing added campaigns?
#
# A task is mapped over `AUDIENCE` users and `OFFERS` campaigns. Its pool is closed, so no email is sent. The experiment
# measures only the expansion, which creates a row for each task instance. The canary is another DAG, with one task.

# %% tags=["parameters"]
OFFERS = 4  # how many campaigns there are
AUDIENCE = 100  # how many users there are

# %%
import labkit

lab = labkit.start("expand")
lab.pools.set("api_mail_shared", 0)
limits = {}

# %%
# %%dag blast
from airflow.sdk import DAG, task

with DAG("blast", params={"users": 1, "campaigns": 1}):

    @task
    def listed(key, params):
        return list(range(params[key]))

    @task(pool="api_mail_shared")
    def send(user, campaign):
        print("The pool is closed, so this never runs.")

    send.expand(user=listed("users"), campaign=listed("campaigns"))

with DAG("canary"):

    @task
    def say_hello():
        print("Hello.")

    say_hello()

# %% tags=["headline"]
sizes = {"users": AUDIENCE, "campaigns": OFFERS}
measured = lab.measure_expansion("blast", canary="canary", conf=sizes).to_dict()

headline = {
    "rows": int(measured["rows"]),
    "time to expand (s)": round(measured["expansion"], 1),
    "the canary's wait (s)": round(measured["canary_delay"], 1),
}
print(headline)

# %% [markdown]
# The number of rows is the product of the two lengths. So each new campaign adds one row for every user. The scheduler
# does nothing else while it creates the rows, so every other DAG waits. The seconds depend on the machine.
