"""Starts several runs on Airflow 2, for the price of one import. It needs no webserver."""

import json
import sys
from datetime import datetime

from airflow.api.common.trigger_dag import trigger_dag

for dag_id, run_id, conf, date in json.loads(sys.argv[1]):
    at = date and datetime.fromisoformat(date)
    trigger_dag(dag_id, run_id=run_id, conf=conf, execution_date=at, replace_microseconds=False)
