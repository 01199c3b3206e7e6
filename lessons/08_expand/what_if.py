# %% [markdown]
# # What if marketing added campaigns?
#
# `AUDIENCE` users are crossed with `OFFERS` campaigns. The pool is closed, so nothing is sent, and all that is measured is
# the making of the rows. The canary is one task in another DAG.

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
    def sing():
        print("Still here")

    sing()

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
# The rows are the product of the two lists, and the scheduler does nothing else while it makes them. So one more
# campaign costs every DAG in the installation a whole list of users. The seconds are this machine's.
