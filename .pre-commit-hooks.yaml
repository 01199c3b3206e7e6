- id: dag-guardrails
  name: dag-guardrails
  description: Loads the Airflow DAGs, and checks them. Install dag-guardrails beside Airflow first.
  entry: dag-guardrails check
  args: [dags]
  # The DAGs need your own Airflow and packages, which an environment made by pre-commit lacks.
  language: system
  # A change to a helper, to the pools or to another DAG can break a file that has not changed.
  pass_filenames: false
  always_run: true
