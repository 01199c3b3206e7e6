"""Airflow's UI in a headless Chromium."""

import contextlib
import re
import shutil
from collections.abc import Callable, Iterator
from urllib.parse import quote

from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.common.by import By
from selenium.webdriver.remote.webelement import WebElement

from labkit._authoring import screenshots
from labkit._clients.airflow import USERNAME
from labkit._clients.clients import Clients
from labkit._course import manifest
from labkit._errors import LabError
from labkit._polling import ticks
from labkit._stack.stack import Stack

WAIT_SECONDS = 40
_LATEST_RUN = "SELECT run_id FROM dag_run WHERE dag_id = %s ORDER BY id DESC LIMIT 1"


@contextlib.contextmanager
def chromium(*switches: str) -> Iterator[webdriver.Chrome]:
    if not (driver := shutil.which("chromedriver")):
        raise LabError("This needs a browser. Run `apt-get install chromium chromium-driver`.")
    options = webdriver.ChromeOptions()
    # Root cannot use the sandbox, and only the course's own pages are opened.
    for option in ("--headless", "--no-sandbox", "--window-size=1440,900", *switches):
        options.add_argument(option)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


def capture(number: str, name: str) -> None:
    """Called in the lab's kernel, between two of its cells."""
    stack = Stack.current()
    lab, clients = manifest.find(stack.workspace.root, number), Clients(stack)
    shot = screenshots.declared(lab)[name]
    page = shot.page
    if found := re.match(r"/dags/([\w.-]+)/.*\{run_id\}", page):
        _, rows = clients.metadata.table(_LATEST_RUN, [found[1]])
        if not rows:
            raise LabError(f"The screenshot {name} needs a run of {found[1]}, and there is none.")
        page = page.replace("{run_id}", quote(rows[0][0]))
    with chromium() as browser:

        def element(xpath: str) -> WebElement:
            def visible() -> WebElement | None:
                found = browser.find_elements(By.XPATH, xpath)
                return next((each for each in found if each.is_displayed()), None)

            try:
                return _await(visible, xpath)
            except LabError as error:
                browser.save_screenshot(picture := stack.folder / f"{name}.failed.png")
                raise LabError(f"{error} {picture} shows the page.") from None

        size = {"width": shot.width, "height": shot.height}
        metrics = {**size, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        browser.get(clients.airflow.page().rstrip("/") + page)
        element("//input[@name='username']").send_keys(USERNAME)
        element("//input[@name='password']").send_keys(clients.airflow.password)
        element("//button[@type='submit']").click()
        for text in shot.clicks:
            element(f'//*[text()="{text}" or @aria-label="{text}"]').click()
        for text in shot.shows:
            element(_showing(text))
        if shot.scroll_to:
            target = element(_showing(shot.scroll_to))
            browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", target)
        shot.path(lab).parent.mkdir(exist_ok=True)
        shot.path(lab).write_bytes(_still_picture(browser))


def _showing(text: str) -> str:
    """The innermost elements that hold the text, which may be split between their children."""
    return f'//body//*[contains(., "{text}") and not(*[contains(., "{text}")])]'


def _await(find: Callable[[], WebElement | None], what: str) -> WebElement:
    for _ in ticks(WAIT_SECONDS, every=0.3):
        with contextlib.suppress(StaleElementReferenceException):
            if found := find():
                return found
    raise LabError(f"Airflow's UI did not show {what} in {WAIT_SECONDS} s.")


def _still_picture(browser: webdriver.Chrome) -> bytes:
    """Other panels may still be loading. A running task's spinner never stops, hence the limit."""
    picture = b""
    for _ in ticks(5, every=1):
        earlier, picture = picture, browser.get_screenshot_as_png()
        if picture == earlier:
            break
    return picture
