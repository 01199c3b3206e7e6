"""The board's pages in Chromium, at 1280 × 720. They leave pictures in reports/class."""

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

import boards
from labkit._authoring.ui import chromium
from labkit._course import manifest, prompts, workbook
from support import ROOT, eventually, labctl

#: The smallest type on any slide, in pixels of a screen that is 720 high.
READABLE = 18

_MEASURE = """
const [place, done] = arguments, main = document.querySelector("main");
location.hash = place;
(async () => {
  while (main.dataset.shows !== place) await new Promise((next) => setTimeout(next, 2));
  const pictures = [...main.querySelectorAll("img")];
  await Promise.all(pictures.map((each) => each.decode()));
  while (main.matches(".tally") && !main.querySelector(".bars"))
    await new Promise((next) => setTimeout(next, 2));
  const isCut = (box) => box.scrollHeight > box.clientHeight || box.scrollWidth > box.clientWidth;
  done({
    cut: isCut(main) || isCut(document.querySelector("#stage")),
    size: parseFloat(main.style.fontSize),
    picture: Math.min(720, ...pictures.map((each) => each.height)),
  });
})();
"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        screen = {"width": 1280, "height": 720, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        yield browser


def texts(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
    return browser.execute_script(script, selector)


def press(browser, key, title):
    ActionChains(browser).send_keys(key).perform()
    eventually(lambda: texts(browser, "h1")[0].startswith(title))


def picture(browser, name):
    (folder := ROOT / "reports" / "class").mkdir(parents=True, exist_ok=True)
    browser.save_screenshot(folder / f"{name}.png")


@pytest.mark.slow(seconds=30)
def test_the_keyboard_presents_a_lab_and_two_learners_appear_in_its_tally(
    browser, instructor, tmp_path
):
    with (
        boards.opened(instructor, "--port", "0") as board,
        boards.learner_copy(tmp_path / "first") as first,
        boards.learner_copy(tmp_path / "second") as second,
    ):
        browser.get(board.projector)
        eventually(lambda: texts(browser, "nav a"))
        assert "token" not in browser.current_url
        picture(browser, "labs")
        press(browser, "j", "Join the class")
        assert board.join in texts(browser, "pre")[0]
        picture(browser, "join")
        press(browser, "j", "Airflow in Production")
        press(browser, Keys.DOWN + Keys.ENTER, "01 Pools")
        picture(browser, "contents")
        press(browser, Keys.ENTER, "The DAG backfill")
        picture(browser, "dag")
        press(browser, Keys.RIGHT, "Predict")
        picture(browser, "question")
        press(browser, Keys.SPACE, "What the room says")
        eventually(lambda: texts(browser, ".label") == ["1", "8", "16", "24"])
        press(browser, "442", "What the room says")
        assert [each[-1] for each in texts(browser, ".votes")] == ["0", "1", "0", "2"]
        picture(browser, "show-of-hands")
        browser.refresh()

        for root, name in ((first, "<b>Learner 1</b>"), (second, "Learner 2")):
            assert labctl(root, "class", "join", board.join, "--name", name).returncode == 0
        for root, answer in ((first, 16), (second, 24)):
            workbook.progress(root).add_prediction(manifest.find(root, "pools"), "no_pool", answer)
        eventually(lambda: texts(browser, ".votes") == ["0", "0", "1", "1"])
        assert texts(browser, "#count") == ["Answered: 2 of 2"]
        assert "Learner" not in browser.page_source
        assert "That default is 16" not in browser.page_source
        picture(browser, "tally")
        press(browser, Keys.PAGE_DOWN, "The run")
        picture(browser, "plot")
        for end in (["top"], ["bottom"], []):
            press(browser, "z", "The run")
            zoomed = browser.find_elements(By.CSS_SELECTOR, "[data-zoom]")
            assert [each.get_attribute("data-zoom") for each in zoomed] == end
        press(browser, Keys.RIGHT, "The output")
        press(browser, Keys.RIGHT, "The answer")
        eventually(lambda: texts(browser, "#count") == ["Right: 1 of 2"])
        picture(browser, "answer")
        press(browser, Keys.RIGHT, "Why")
        picture(browser, "explanation")
        press(browser, "n", "The DAG backfill_pooled")
        press(browser, Keys.LEFT, "Why")
        script = "return performance.getEntriesByType('resource').map((each) => each.name)"
        assert all(each.startswith(board.origin) for each in browser.execute_script(script))

        browser.get(board.private)
        workbook.progress(second).add_drill_start("a_drill")
        workbook.progress(second).add_drill_hints("a_drill", 3)
        eventually(lambda: texts(browser, ".seems-stuck td:nth-child(4)") == ["a_drill"])
        assert texts(browser, "td.name") == ["Learner 2", "<b>Learner 1</b>"]
        board.process.kill()
        eventually(lambda: "does not answer" in texts(browser, "#problem")[0])


@pytest.mark.slow(seconds=90)
def test_every_slide_fits_in_readable_type(browser, board):
    labs = manifest.entries(ROOT)
    for number in range(12):  # enough for the longest tally, and for a mistake to explain
        answers = {
            section: {
                f"{lab.name}/{name}": (
                    [each.value for each in (*prompt.choices, *prompt.mistakes)]
                    + list(range(100, 112))
                )[number]
                for lab in labs
                for name, prompt in load(lab).items()
            }
            for section, load in (("predictions", prompts.predictions), ("quizzes", prompts.quiz))
        }
        assert board.send(f"Learner {number}", **answers).is_success
    browser.get(board.projector)
    places = ["", "join"]
    for lab in labs:
        chapters = board.read(f"projector/slides/{lab.number}").json()
        places.append(lab.number)
        for c, chapter in enumerate(chapters, 1):
            places += [f"{lab.number}/{c}/{s + 1}" for s in range(len(chapter["slides"]))]

    measured = {place: browser.execute_async_script(_MEASURE, place) for place in places}

    assert len(measured) > 500
    assert {
        place: each
        for place, each in measured.items()
        if each["cut"] or each["size"] < READABLE or each["picture"] < 400
    } == {}
