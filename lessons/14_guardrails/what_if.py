# %% [markdown]
# # What if the cap were lower?
#
# A repository has six DAGs. Their mapped tasks create 6, 12, 50, 200, 1,000 and 10,000 task instances. How many of the
# DAGs does the command stop, with `--max-expand CAP`?

# %% tags=["parameters"]
CAP = 100  # the most task instances that one mapped task may create

# %%
import json

import labkit

lab = labkit.start("guardrails")
limits = {}

MATRICES = """
from airflow.sdk import DAG, task

for rows, columns in [(2, 3), (3, 4), (5, 10), (10, 20), (10, 100), (100, 100)]:
    with DAG(f"matrix_{rows}_by_{columns}"):

        @task(pool="compute_workers_light")
        def cell(row, column): ...

        cell.expand(row=list(range(rows)), column=list(range(columns)))
"""
SETTINGS = """
[tool.dag-guardrails]
select = ["expand-too-large"]
"""

# %% tags=["headline"]
result = lab.guardrails.run(
    f"dag-guardrails check dags --max-expand {CAP} --format json",
    files={"dags/matrices.py": MATRICES, "pyproject.toml": SETTINGS},
)
findings = json.loads(result.stdout)["findings"]
stopped = [each["dag_id"] for each in findings if each["rule"] == "expand-too-large"]
print("stopped:", stopped)

headline = {"DAGs stopped": len(stopped)}
print(headline)

# %% [markdown]
# A lower cap also stops more DAGs whose size is intended, and each of those needs a waiver. Set the cap to a size that your
# scheduler can expand without delaying other DAGs. Lab 08 measures that delay.
