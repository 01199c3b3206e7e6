"""Predictions and quizzes in a real JupyterLab, in Chromium."""

import secrets
import shutil
import subprocess
import sys

import httpx
import nbformat
import pytest
from selenium.webdriver.common.by import By

from browsing import choose, scroll_to, shown
from labkit._authoring import unattended
from labkit._authoring.ui import chromium
from labkit._course import manifest, prompts
from labkit._stack import machine
from support import ROOT, eventually

pytestmark = pytest.mark.slow(seconds=60)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("notebooks")


@pytest.fixture(scope="module")
def open_page(stack, folder):
    port, token = machine.choose_ports(["jupyter"], {})["jupyter"], secrets.token_hex()
    address = f"http://127.0.0.1:{port}"
    options = [f"--port={port}", "--ip=127.0.0.1", "--allow-root", "--no-browser"]
    watched = {"LABKIT_UNATTENDED": "0", "JUPYTER_TOKEN": token, "JUPYTER_CONFIG_DIR": str(folder)}
    server = subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options, "--LabApp.news_url=None"],
        cwd=folder,
        env=unattended.kernel_environment(stack) | watched,
    )

    def answers():
        try:
            return httpx.get(f"{address}/api", trust_env=False).is_success
        except httpx.TransportError:
            return False

    def open_one(name):
        browser.get(f"{address}/doc/workspaces/{secrets.token_hex(4)}/tree/{name}?token={token}")
        shown(browser, "//*[contains(text(), '| Idle')]")
        return browser

    try:
        eventually(answers)
        with chromium() as browser:
            yield open_one
    finally:
        server.terminate()
        server.wait(30)


def select_cell(browser, code):
    cell = f"//div[contains(@class, 'jp-CodeCell')][contains(., '{code}')]"
    scroll_to(browser, f"{cell}//div[contains(@class, 'jp-InputPrompt')]").click()


def test_a_learner_answers_with_a_button_runs_the_cell_and_sees_the_comparison(open_page, folder):
    shutil.copy(manifest.find(ROOT, "tour").handout, folder / "tour.ipynb")
    browser = open_page("tour.ipynb")
    select_cell(browser, "run = lab.run(")
    choose(browser, "Run", "Run All Above Selected Cell")
    scroll_to(browser, "//button[.='3']").click()
    shown(browser, "//b[.='You predict 3.']")
    assert not browser.find_element(By.XPATH, "//button[.='2']").is_enabled()

    select_cell(browser, "run = lab.run(")
    choose(browser, "Run", "Run Selected Cell and Do not Advance")

    comparison = scroll_to(browser, "//div[b[.='You said 3; the run gave 2.']]")
    assert "Why people expect 3: " in comparison.text
    (ROOT / "reports").mkdir(exist_ok=True)
    browser.save_screenshot(ROOT / "reports" / "prediction.png")


def test_run_all_does_not_wait_for_an_answer_and_closes_the_question(open_page, folder):
    shutil.copy(manifest.find(ROOT, "tour").handout, folder / "run_all.ipynb")
    browser = open_page("run_all.ipynb")
    choose(browser, "Run", "Run All Cells")
    scroll_to(browser, "//b[.='Not attempted: all_at_once']")
    scroll_to(browser, "//b[.='You made no prediction; the run gave 2.']")
    scroll_to(browser, "//b[.='The run has begun, so this question is closed.']")
    assert not scroll_to(browser, "//button[.='2']").is_enabled()


def test_a_number_is_typed_and_a_quiz_replies_at_once(open_page, folder):
    lab = next(each for each in manifest.entries(ROOT) if prompts.quiz(each))
    number = next(each for each in prompts.predictions(lab).values() if not each.choices)
    question = next(each for each in prompts.quiz(lab).values() if each.choices)
    code = [
        f"import labkit\nlab = labkit.start({lab.name!r})",
        f"lab.predict({number.name!r})",
        "lab.quiz()",
    ]
    cells = [nbformat.v4.new_code_cell(each) for each in code]
    metadata = nbformat.read(lab.handout, 4).metadata
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=metadata), folder / "quiz.ipynb")
    browser = open_page("quiz.ipynb")
    choose(browser, "Run", "Run All Cells")

    field = shown(browser, "//input[@placeholder='A number']")
    record = shown(browser, "//button[.='Record my answer']")
    record.click()
    shown(browser, "//b[.='Nothing was recorded.']")
    field.send_keys("77")
    record.click()
    shown(browser, "//b[starts-with(., 'You predict 77')]")

    right = next(each for each in question.choices if each.value == question.expected)
    scroll_to(browser, f"""//button[.="{right.text.replace("`", "")}"]""").click()
    shown(browser, "//b[starts-with(., 'Right: ')]")
