"""Times the class board on loopback: from an answer to the projector's tally, in Chromium.

.venv/bin/python benchmarks/class_board.py [--learners 100] [--samples 10]

First two learners answer, through the files and the sender of a real learner. Then a whole class
of simulated learners answers at the same moment. Each of their reports has the whole course in it.
"""

import argparse
import contextlib
import os
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import httpx
import psutil
from selenium.webdriver import Chrome

from labkit._authoring.ui import chromium
from labkit._classroom import slides
from labkit._classroom.link import Link
from labkit._classroom.report import Record, Report, Work
from labkit._classroom.room import FOLDER, Room
from labkit._course import manifest, prompts, workbook
from labkit._polling import ticks
from labkit._stack.machine import choose_ports
from labkit._stack.workspace import Workspace

ROOT = Workspace.find().root
LABS = manifest.entries(ROOT)
#: A lab, the name of one of its predictions, and the place of that prediction's tally.
Question = tuple[manifest.Entry, str, str]


def course_in(folder: Path) -> Path:
    folder.mkdir()
    for name in ("course.toml", "course.md", "compose.yaml", "lessons", "solutions", "labs"):
        (folder / name).symlink_to(ROOT / name)
    return folder


def questions() -> Iterator[Question]:
    for lab in LABS:
        for c, chapter in enumerate(slides.chapters(lab), 1):
            for s, slide in enumerate(chapter.slides, 1):
                if slide.kind == "tally" and chapter.part != "Quiz":
                    yield lab, slide.tally.rpartition("/")[2], f"{lab.number}/{c}/{s}"


def wait_for(condition: Callable[[], object]) -> None:
    for _ in ticks(120, every=0.02):
        with contextlib.suppress(httpx.TransportError):
            if condition():
                return
    raise SystemExit("The board did not reach the expected state in 120 s.")


def seconds_to_tally(
    browser: Chrome, place: str, answer: Callable[[], None], answered: int, joined: int
) -> float:
    def shows(count: int) -> bool:
        script = "return [slide.dataset.shows, document.getElementById('count').textContent]"
        return bool(browser.execute_script(script) == [place, f"Answered: {count} of {joined}"])

    browser.execute_script("location.hash = arguments[0]", place)
    wait_for(lambda: shows(0))
    # Otherwise each answer would come at the same point between two of the page's requests.
    time.sleep(secrets.randbelow(1000) / 1000)
    began = time.monotonic()
    answer()
    wait_for(lambda: shows(answered))
    return time.monotonic() - began


def two_learners(browser: Chrome, join: str, folder: Path, asked: Sequence[Question]) -> None:
    roots = [course_in(folder / f"learner-{number}") for number in (1, 2)]

    def answer(lab: manifest.Entry, name: str) -> None:
        for root in roots:
            workbook.progress(root).add_prediction(lab, name, 1)

    with contextlib.ExitStack() as links:
        for root in roots:
            link = Link(Workspace(root))
            links.callback(link.leave)
            link.join(link.member_for(join, root.name))
        # The senders' start-up is not part of an answer's delay.
        warm_up, *samples = (
            seconds_to_tally(browser, place, partial(answer, lab, name), 2, 2)
            for lab, name, place in asked
        )
    report("2 learners, just after they join", [warm_up])
    report("2 learners, from their answers to the tally", samples)


def whole_class(
    browser: Chrome, join: str, size: int, asked: Sequence[Question], held_back: set[str]
) -> None:
    keys = [secrets.token_hex(32) for _ in range(size)]
    answers = {f"{lab.name}/{name}": 1 for lab in LABS for name in prompts.predictions(lab)}
    answers = {key: value for key, value in answers.items() if key not in held_back}
    work = {f"{lab.name}/{name}": Work(attempts=2) for lab in LABS for name in lab.core_exercises}
    # As a real sender does, each report opens a connection.
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
    http = httpx.Client(trust_env=False, timeout=60, limits=limits)

    def send(body: str, key: str) -> None:
        http.put(join, content=body, headers={"Authorization": f"Bearer {key}"}).raise_for_status()

    def everyone_reports(*new: str) -> None:
        answers.update(dict.fromkeys(new, 1))
        record = Record.model_validate({"predictions": answers, "exercises": work})
        body = Report(format=1, name="Learner", record=record).model_dump_json()
        with ThreadPoolExecutor(size) as learners:
            list(learners.map(partial(send, body), keys))

    with http:
        began = time.monotonic()
        everyone_reports()
        report(f"{size} learners join at once", [time.monotonic() - began])
        samples = [
            seconds_to_tally(
                browser, place, partial(everyone_reports, f"{lab.name}/{name}"), size, size + 2
            )
            for lab, name, place in asked
        ]
    report(f"{size} learners answer at once, until the tally has them all", samples)


def report(name: str, samples: Sequence[float]) -> None:
    median, longest = statistics.median(samples), max(samples)
    print(f"{name}: median {median:.2f} s, longest {longest:.2f} s, of {len(samples)}", flush=True)


def measure(folder: Path, size: int, samples: int) -> None:
    root, port = course_in(folder / "instructor"), choose_ports(["board"], {})["board"]
    settings, origin = Room(root / FOLDER).settings, f"http://127.0.0.1:{port}"
    join = f"{origin}/join/{settings.code}"
    asked = [each for each, _ in zip(questions(), range(2 * samples + 1), strict=False)]
    with (
        subprocess.Popen(
            [sys.executable, "-m", "labkit._cli", "class", "open", f"--port={port}"],
            env={**os.environ, "LABKIT_HOME": str(root)},
            stdout=subprocess.DEVNULL,
        ) as board,
        contextlib.ExitStack() as stack,
    ):
        stack.callback(board.terminate)
        http = stack.enter_context(httpx.Client(base_url=origin, trust_env=False, timeout=60))
        browser = stack.enter_context(chromium())
        wait_for(lambda: http.get("/"))
        browser.get(f"{origin}/projector?token={settings.projector_token}")
        wait_for(lambda: browser.execute_script("return document.querySelector('nav a')"))
        two_learners(browser, join, folder, asked[: samples + 1])
        held_back = {f"{lab.name}/{name}" for lab, name, _ in asked}
        whole_class(browser, join, size, asked[samples + 1 :], held_back)
        for path in ("/private/learners", "/private/results.csv"):
            began = time.monotonic()
            http.get(path, params={"token": settings.private_token}).raise_for_status()
            report(path, [time.monotonic() - began])
        print(f"The board's memory: {psutil.Process(board.pid).memory_info().rss / 2**20:.0f} MiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learners", type=int, default=100)
    parser.add_argument("--samples", type=int, default=10)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure(Path(scratch), options.learners, options.samples)
    print(f"Load average: {os.getloadavg()[0]:.1f}, on {os.cpu_count()} cores")
