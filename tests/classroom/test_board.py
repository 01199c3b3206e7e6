"""The commands and the real server, on loopback."""

import contextlib
import json
import os
import secrets
import shutil
import signal
import socket
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx
import psutil
import pytest

import boards
from labkit._classroom import report
from labkit._classroom.link import ADDRESS_VARIABLE, NAME_VARIABLE, Link
from labkit._cli import classroom
from labkit._course import manifest, workbook
from labkit._course.predictor import Predictor
from labkit._stack.machine import choose_ports
from labkit._stack.workspace import Workspace
from support import eventually, labctl

NO_POOL, WITH_A_POOL = "pools/predictions/no_pool", "pools/predictions/with_a_pool"


def predict(root, name, answer):
    """What `lab.predict` calls."""
    Predictor(manifest.find(root, "pools"), workbook.progress(root), lambda: 0).ask(name, answer)


def senders(root):
    commands = (each.info["cmdline"] or [] for each in psutil.process_iter(["cmdline"]))
    return [each for each in commands if each[-2:] == ["labkit._classroom.sender", str(root)]]


def test_it_listens_on_loopback_and_presents_with_nobody_joined(board):
    sockets = psutil.Process(board.process.pid).net_connections()
    assert [each.laddr.ip for each in sockets if each.status == "LISTEN"] == ["127.0.0.1"]
    first = board.read("projector/slides/01").json()[0]["slides"]
    assert [slide["kind"] for slide in first[:4]] == ["dag", "question", "tally", "plot"]


@pytest.mark.parametrize(
    "path",
    [
        "projector",
        "projector/course",
        "projector/joined",
        "projector/slides/01",
        f"projector/tally/{NO_POOL}",
        "private",
        "private/learners",
        "private/results.csv",
    ],
)
def test_a_page_needs_its_own_token(board, path):
    key = secrets.token_hex(32)
    board.send("Curious", key)
    other = board.projector if path.startswith("private") else board.private
    for token in ("", "é", key, board.join[-11:], other.partition("token=")[2]):
        reply = board.http.get(
            f"{board.origin}/{path}", params={"token": token}, headers=boards.signed(key)
        )
        assert reply.status_code == 403


def test_the_token_leaves_the_address_bar(board):
    with httpx.Client(trust_env=False, follow_redirects=True) as browser:
        assert browser.get(board.projector).url == f"{board.origin}/projector"
        assert browser.get(f"{board.origin}/projector/course").json()["join"] == board.join
        assert browser.get(f"{board.origin}/private/learners").status_code == 403


def test_a_learner_cannot_replace_another_with_the_same_name(board):
    replies = [board.send("Twin", predictions={"pools/three_runs": each}) for each in (4, 12)]
    assert [(each.status_code, each.content) for each in replies] == [(204, b"")] * 2
    assert board.tally("pools/predictions/three_runs") == {"4": 1, "12": 1}
    assert [row["shares_name"] for row in board.learners() if row["name"] == "Twin"] == [True] * 2
    tally = board.read("projector/tally/pools/predictions/three_runs")
    assert "Twin" not in tally.text
    assert "right" not in tally.json()


def test_a_bad_report_is_refused_and_adds_no_learner(board):
    def put(content, address=board.join, headers=None):
        headers = boards.signed() if headers is None else headers
        return board.http.put(address, content=content, headers=headers).status_code

    before, good = len(board.learners()), '{"format": 1, "name": "a", "record": {}}'
    assert put(good, address=f"{board.origin}/join/aaaaa-aaaaa") == 403
    assert put(good, headers={}) == 401
    assert put(good + " " * report.MAX_BYTES) == 413
    assert put(iter([good.encode(), b" " * report.MAX_BYTES])) == 413
    too_many = json.dumps({"quizzes": {f"a/{n}": 1 for n in range(report.MAX_ENTRIES + 1)}})
    for bad in (
        b"\xff",
        "[" * 10_000,
        good.replace("1", "2"),
        good.replace('"a"', '"\\u001b"'),
        good.replace("{}", '{"predictions": {"a/b": NaN}}'),
        good.replace("{}", '{"place": {"lab": "<b>"}}'),
        good.replace("{}", too_many),
    ):
        assert put(bad) == 422
    assert len(board.learners()) == before


def test_a_learner_who_sends_too_fast_slows_nobody_else(board):
    key = secrets.token_hex(32)
    assert any(board.send("Fast", key).status_code == 429 for _ in range(1000))
    assert board.send("Calm").status_code == 204


def test_a_hundred_learners_join_and_answer_at_once(instructor):
    with boards.opened(instructor, "--port", "0") as board, ThreadPoolExecutor(100) as learners:

        def answer(number):
            predictions = {"pools/no_pool": 24 if number % 4 else 16}
            return board.send(f"Learner {number}", predictions=predictions).status_code

        assert list(learners.map(answer, range(100))) == [204] * 100
        assert board.tally(NO_POOL) == {"16": 25, "24": 75}
        assert sorted(row["number"] for row in board.learners()) == list(range(1, 101))


def test_a_learner_joins_predicts_and_leaves(board, learner):
    name = '<b>=Élève "1"</b> [red]'
    predict(learner, "no_pool", 24)
    assert senders(learner) == []

    joined = labctl(learner, "class", "join", f" “{board.join}/” ", "--name", name).stdout
    assert joined.index("never sent") < joined.index(f"You have joined as {name}.")
    assert "## Your class" in (learner / workbook.FRONT_PAGE).read_text()
    assert board.tally(NO_POOL) == {"24": 1}
    predict(learner, "with_a_pool", 8)
    eventually(lambda: board.tally(WITH_A_POOL) == {"8": 1})
    assert name in [row["name"] for row in board.learners()]

    assert "You have left" in labctl(learner, "class", "leave").stdout
    classroom.resume(Workspace(learner))  # as `up` does
    assert senders(learner) == []
    assert "## Your class" not in (learner / workbook.FRONT_PAGE).read_text()


def test_a_hosted_seat_is_joined_once_and_may_leave(board, learner, monkeypatch, capsys):
    workspace = Workspace(learner)
    monkeypatch.setenv(ADDRESS_VARIABLE, board.join)
    classroom.resume(workspace)
    assert f"Check {ADDRESS_VARIABLE} and {NAME_VARIABLE}" in capsys.readouterr().out

    monkeypatch.setenv(NAME_VARIABLE, "seat-3")
    for _ in range(2):
        classroom.resume(workspace)
    eventually(lambda: "seat-3" in [row["name"] for row in board.learners()])
    assert len(senders(learner)) == 1
    Link(workspace).leave()
    classroom.resume(workspace)
    assert senders(learner) == []


def test_no_other_command_waits_for_the_boards_libraries():
    script = "import sys, labkit._cli.main; print({'fastapi', 'uvicorn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


@pytest.mark.slow(seconds=15)
def test_a_join_that_fails_says_why_and_starts_nothing(board, learner):
    def refusal(address):
        result = labctl(learner, "class", "join", address, "--name", "Learner 1")
        assert result.returncode == 1
        return result.stdout

    assert "refused the code" in refusal(f"{board.origin}/join/aaaaa-aaaaa")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}/join/aaaaa-aaaaa"
        assert "did not answer in 5 s" in refusal(address)
    assert "cannot be reached" in refusal(address)
    assert senders(learner) == []
    assert "have not joined" in labctl(learner, "class", "status").stdout


@pytest.mark.slow(seconds=30)
def test_a_board_that_hangs_and_is_killed_loses_nothing_and_gets_what_it_missed(
    instructor, learner
):
    with boards.opened(instructor, "--port", "0") as first:
        first.send("Learner 2", predictions={"pools/no_pool": 16})
        for name in ("a mistake", "Learner 1"):
            assert labctl(learner, "class", "join", first.join, "--name", name).returncode == 0
        first.process.send_signal(signal.SIGSTOP)
        predict(learner, "no_pool", 24)
        eventually(lambda: "did not answer" in Link(Workspace(learner)).problem)
        assert labctl(learner, "class", "status").returncode == 1
    predict(learner, "with_a_pool", 8)

    with boards.opened(instructor) as second:
        assert (second.join, second.private) == (first.join, first.private)
        eventually(lambda: second.tally(WITH_A_POOL) == {"8": 1})
        assert second.tally(NO_POOL) == {"16": 1, "24": 1}
        assert sorted(row["name"] for row in second.learners()) == ["Learner 1", "Learner 2"]
        eventually(lambda: labctl(learner, "class", "status").returncode == 0)
        second.process.send_signal(signal.SIGINT)
        assert "The board is closed" in second.process.stdout.read()
        assert second.process.wait() == 0


@pytest.mark.slow(seconds=15)
def test_a_new_class_keeps_the_old_one_and_a_refused_command_changes_nothing(instructor, board):
    with boards.opened(instructor, "--port", "0") as first:
        first.send()
        assert "already open" in labctl(instructor, "class", "open", "--new").stdout
    for options, cause in [
        (["--port", str(urlsplit(board.join).port)], "is in use"),
        (["--host", "127.0.0.1:80"], "cannot listen on"),
        (["--url", "board.example.com"], "does not begin with http"),
    ]:
        assert cause in labctl(instructor, "class", "open", "--new", *options).stdout
    assert not (instructor / "workbook" / "kept").exists()

    with boards.opened(instructor, "--new", "--port", "0") as second:
        assert second.learners() == []
        assert second.join[-11:] != first.join[-11:]
    assert len(list(instructor.glob("workbook/kept/class_*/class/learners/*.json"))) == 1


@contextlib.contextmanager
def caddy(folder, site, port):
    """Yields the file of the authority that signed the site's certificate."""
    assert shutil.which("caddy"), "This test needs a proxy: apt-get install caddy"
    (folder / "Caddyfile").write_text(
        "{\nadmin off\nlocal_certs\nskip_install_trust\nauto_https disable_redirects\n}\n"
        f"{site} {{\nbind 127.0.0.1\nreverse_proxy 127.0.0.1:{port}\n}}\n"
    )
    env = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    with subprocess.Popen(["caddy", "run"], cwd=folder, env=env) as proxy:
        try:
            eventually(lambda: list(folder.rglob("localhost.crt")))
            yield next(folder.rglob("root.crt"))
        finally:
            proxy.terminate()


@pytest.mark.slow(seconds=20)
def test_a_seat_that_starts_first_reaches_the_board_through_a_proxy_with_tls(
    instructor, learner, tmp_path, monkeypatch
):
    port = choose_ports(["proxy", "board"], {})
    site = f"https://localhost:{port['proxy']}"
    options = ["--port", str(port["board"]), "--url", f"{site}/"]
    with caddy(tmp_path, site, port["board"]) as authority:
        trusted = ssl.create_default_context(cafile=authority)
        with boards.opened(instructor, *options, verify=trusted) as board:
            untrusted = labctl(learner, "class", "join", board.join, "--name", "Learner 1")
            assert "Set SSL_CERT_FILE" in untrusted.stdout
        monkeypatch.setenv("SSL_CERT_FILE", str(authority))
        monkeypatch.setenv(ADDRESS_VARIABLE, board.join)
        monkeypatch.setenv(NAME_VARIABLE, "seat-3")
        classroom.resume(Workspace(learner))
        predict(learner, "no_pool", 24)
        eventually(lambda: "status 502" in Link(Workspace(learner)).problem)

        with boards.opened(instructor, *options, verify=trusted) as board:
            eventually(lambda: board.tally(NO_POOL) == {"24": 1})
            page = board.http.get(board.private, follow_redirects=True)
            assert (page.status_code, page.url) == (200, f"{site}/private")
            assert "Secure" in page.history[0].headers["Set-Cookie"]
            assert "seat-3" in board.http.get(f"{site}/private/results.csv").text
