"""What is particular to reading Airflow 2: its sign-in, and its lists that have no order."""

import json

import httpx
import pytest
from bs4 import BeautifulSoup

import labkit
from sites import SERVICES, Site, dag_triage

DAGS = """
for name in ("a", "b", "c"):
    with DAG(name):
        Sleep.partial(task_id="wide", pool="absent").expand(seconds=[1] * 130)
"""


@pytest.mark.slow(seconds=90)
def test_long_lists_are_whole_and_a_browsers_session_serves_without_basic_auth(stack):
    site = Site(labkit.start(), stack, 2)
    site.write("dags.py", DAGS, *"abc")
    for dag_id in "abc":
        site.trigger(dag_id)
        site.reach(dag_id, *["scheduled"] * 130)
    assert [each["waiting"] for each in site.why("a")[1]] == [130]

    by_default = {"api.auth_backends": "airflow.api.auth.backend.session"}
    site.lab.services.configure(SERVICES[2] | {"airflow2-webserver": by_default})
    url = f"http://127.0.0.1:{stack.runtime.port('airflow2-webserver')}"
    refused = dag_triage("why", "--url", url, **site.viewer)
    assert refused.returncode == 2 and "must also include basic_auth" in refused.stderr

    with httpx.Client(base_url=url, trust_env=False, timeout=60) as browser:
        form = BeautifulSoup(browser.get("/login/").text, "html.parser")
        login = {"username": "viewer", "password": stack.secret("viewer")}
        browser.post("/login/", data=login | {"csrf_token": form.find(id="csrf_token")["value"]})
        session = browser.cookies["session"]
    finished = dag_triage("why", "--url", url, "--format=json", DAG_TRIAGE_SESSION=session)
    assert [each["waiting"] for each in json.loads(finished.stdout)["findings"]] == [130] * 3
