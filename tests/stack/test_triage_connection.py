"""dag-triage against the real REST API, through a proxy that fails in each usual way."""

import json
import socket
import subprocess
import sys
from itertools import count

import httpx
import pytest
from uv import find_uv_bin

import labkit
from proxy import proxy
from sites import Site, dag_triage
from support import copy_checkout

DAG_IDS = [f"dag_{n}" for n in range(6)]
DAGS = f"""
for name in {DAG_IDS}:
    with DAG(name):
        wide = Sleep.partial(task_id="wide", pool="absent").expand(seconds=[1] * 40)
        wide >> Sleep(task_id="after")
"""


@pytest.fixture(scope="module")
def site(stack):
    site = Site(labkit.start(), stack, 3, {})
    site.write("dags.py", DAGS, *DAG_IDS)
    for dag_id in DAG_IDS:
        site.trigger(dag_id)
    for dag_id in DAG_IDS:
        site.reach(dag_id, *["scheduled"] * 40, "none")
    return site


def why(site, url, *arguments, **environment):
    finished = dag_triage("why", "--url", url, *arguments, **(environment or site.viewer))
    output = finished.stdout + finished.stderr
    secrets = [site.viewer["DAG_TRIAGE_PASSWORD"], environment.get("DAG_TRIAGE_TOKEN", "\0")]
    assert not any(each in output for each in ["Traceback", *secrets])
    return finished


def assert_whole(site, url, *arguments, **environment):
    finished = why(site, url, "--format=json", *arguments, **environment)
    assert finished.returncode == 1, finished.stderr
    document = json.loads(finished.stdout)
    assert document["complete"] and sum(f["waiting"] for f in document["findings"]) == 246
    return document


def assert_refused(finished, words):
    assert (finished.returncode, finished.stdout) == (2, "") and words in finished.stderr


def failing(words, status, body="", *, times=1000, **headers):
    calls = count()
    return lambda path, _: (
        (status, body, headers) if words in path and next(calls) < times else None
    )


def test_it_only_reads_four_at_a_time_under_a_path_prefix(site):
    with proxy(site.url, prefix="/team/airflow", delay=0.05) as front:
        document = assert_whole(site, f"{front.url}/team/airflow/dags/dag_0/runs?tab=1")
        assert_refused(why(site, front.url), "any path that comes before /dags")
    assert document["findings"][0]["link"].startswith(f"{front.url}/team/airflow/dags/dag_0/runs/")
    changes = {path for method, path, _ in front.requests if method != "GET"}
    assert (changes, front.most_at_once) == ({"/team/airflow/auth/token"}, 4)


def test_a_wrong_address_or_name(site):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert_refused(why(site, f"127.0.0.1:{unused.getsockname()[1]}"), "Cannot connect to")
    assert_refused(why(site, site.url.replace("http", "https")), "begin the address with http://")
    assert_refused(why(site, f"{site.url}/wrong"), "check the path in the address")
    assert_refused(why(site, site.url, "dag_O"), "Did you mean dag_")
    assert_refused(why(site, site.url, "dag_0", "frist"), "dag_0 has no run frist")


def test_a_closed_pipe_does_not_change_the_exit_code(site):
    forbidden = failing("/pools", 403, {"detail": "Forbidden"})
    script = 'set -o pipefail; "$0" -m dag_triage "$@" | true'
    with proxy(site.url, forbidden) as front:
        arguments = ["why", "dag_0", "--url", front.url]
        finished = dag_triage(
            *arguments, program=["bash", "-c", script, sys.executable], **site.viewer
        )
    assert (finished.returncode, finished.stderr) == (3, "")


def test_a_login_page_and_a_redirect_that_is_not_followed(site):
    with proxy(site.url) as elsewhere:
        moved = failing("", 302, Location=f"{elsewhere.url}/sso?state=secret")
        with proxy(site.url, moved) as front:
            finished = why(site, front.url, DAG_TRIAGE_TOKEN="a-token", http_proxy=elsewhere.url)
    assert_refused(finished, f"redirects to {elsewhere.url}/sso. ")
    assert elsewhere.requests == []
    with proxy(site.url, failing("", 200, "<form>Sign in</form>")) as front:
        assert_refused(why(site, front.url), "login page")


def test_a_missing_a_wrong_and_a_right_sign_in(site):
    assert_refused(why(site, site.url, NO_SIGN_IN="1"), "needs a sign-in (401)")
    wrong = {"DAG_TRIAGE_USERNAME": "viewer", "DAG_TRIAGE_PASSWORD": "wrong"}
    assert_refused(why(site, site.url, **wrong), "refused the user name or the password")
    assert_refused(why(site, site.url, DAG_TRIAGE_TOKEN="a.b.c"), "refused DAG_TRIAGE_TOKEN")
    login = {"username": "viewer", "password": site.viewer["DAG_TRIAGE_PASSWORD"]}
    token = httpx.post(f"{site.url}/auth/token", json=login, trust_env=False).json()
    assert_whole(site, site.url, DAG_TRIAGE_TOKEN=f"{token['access_token']}\n")


def test_a_token_that_expires_is_renewed_if_there_is_a_password(site):
    expired = {"detail": "Token Expired"}
    with proxy(site.url, failing("taskInstances", 401, expired, times=1)) as front:
        assert_whole(site, front.url)
    assert [method for method, _, _ in front.requests].count("POST") == 2
    with proxy(site.url, failing("dagRuns", 401, expired)) as front:
        assert_refused(why(site, front.url, DAG_TRIAGE_TOKEN="a.b.c"), "has expired")


def test_a_server_that_repeats_the_token_does_not_get_it_printed(site):
    def repeat(path, headers):
        return None if "version" in path else (400, {"detail": headers["Authorization"]}, {})

    with proxy(site.url, repeat) as front:
        assert_refused(why(site, front.url, DAG_TRIAGE_TOKEN="my-own-token"), "Bearer ***")


def test_a_403_on_one_route_leaves_a_gap_or_stops_it(site):
    with proxy(site.url, failing("/pools", 403, {"detail": "Forbidden"})) as front:
        finished = why(site, front.url, "dag_0")
    assert finished.returncode == 3
    for words in ("INCOMPLETE", "Could not read the pools", "missing pool: Look at"):
        assert words in finished.stdout
    with proxy(site.url, failing("taskInstances", 403, {"detail": "Forbidden"})) as front:
        assert_refused(why(site, front.url), "needs the role Viewer")


def test_a_429_is_waited_out_unless_the_wait_is_long(site):
    with proxy(site.url, failing("taskInstances", 429, times=2, **{"Retry-After": "1"})) as front:
        assert_whole(site, front.url)
    with proxy(site.url, failing("dagRuns", 429, **{"Retry-After": "600"})) as front:
        assert_refused(why(site, front.url), "asks for a pause of 600 s")


@pytest.mark.slow
def test_a_504_on_the_long_list_is_met_with_a_list_for_each_run(site):
    with proxy(site.url, failing("state=none", 504, times=3)) as front:
        assert_whole(site, front.url)
    with proxy(site.url, failing("dagRuns", 504)) as front:
        assert_refused(why(site, front.url), "The answer was 504")


def test_too_many_instances_are_refused_after_one_page_of_each_run(site):
    def inflate(path, _):
        total = 200_000 if "~" in path else 20_000
        return (
            (200, {"task_instances": [], "total_entries": total}, {})
            if "taskInst" in path
            else None
        )

    with proxy(site.url, inflate) as front:
        assert_refused(why(site, front.url), "lists 120,000 task instances")
    assert not any("offset=90" in path for _, path, _ in front.requests)


def test_an_answer_of_another_shape_is_an_error_and_not_a_finding(site):
    with proxy(site.url, failing("taskInstances", 200, {"rows": []})) as front:
        assert_refused(why(site, front.url), "did not understand an answer")
    with proxy(site.url, failing("version", 200, {"version": "2.9.3"})) as front:
        assert_refused(why(site, front.url), "This is Airflow 2.9.3")


def test_a_self_signed_certificate_is_trusted_only_when_it_is_given(site, tmp_path):
    certificate = tmp_path / "site.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    files = ["-keyout", certificate.with_suffix(".key"), "-out", certificate]
    subprocess.run(["openssl", *request.split(), *files], check=True, capture_output=True)
    with proxy(site.url, certificate=certificate) as front:
        assert_refused(why(site, front.url), "--ca-file")
        assert front.requests == []
        assert_whole(site, front.url, f"--ca-file={certificate}")
        assert_refused(why(site, front.url, f"--ca-file={tmp_path}/absent"), "PEM format")


@pytest.mark.slow
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_it_installs_alone(site, tmp_path, way):
    def run(*command):
        return subprocess.check_output(command, cwd=source, text=True)

    source, uv = copy_checkout(tmp_path / "source"), find_uv_bin()
    if way == "wheel":
        run(uv, "build", "--quiet", "--out-dir", tmp_path, "triage")
        [requirement] = tmp_path.glob("*.whl")
    else:
        run("git", "init", "--quiet")
        run("git", "add", ".")
        run("git", "-c", "user.name=test", "-c", "user.email=", "commit", "--quiet", "-m", "test")
        requirement = f"git+{source.as_uri()}#subdirectory=triage"
    run(uv, "venv", "--quiet", "--no-project", "--python", sys.executable, tmp_path / "env")
    run(uv, "pip", "install", "--quiet", "--python", tmp_path / "env", requirement)
    assert "airflow" not in run(uv, "pip", "list", "--python", tmp_path / "env").lower()
    program = [tmp_path / "env" / "bin" / "dag-triage"]
    finished = dag_triage("why", program=program, **site.viewer)
    assert finished.returncode == 1 and "No pool is called absent." in finished.stdout
