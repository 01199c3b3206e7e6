"""What a learner does in a real browser."""

import re

from selenium.webdriver.common.by import By

from support import ROOT, eventually


def shown(browser, xpath, seconds=60):
    def first():
        return next((e for e in browser.find_elements(By.XPATH, xpath) if e.is_displayed()), None)

    return eventually(first, seconds)


def choose(browser, menu, *items):
    shown(browser, f"//*[@class='lm-MenuBar-itemLabel'][.='{menu}']").click()
    for item in items:
        shown(browser, f"//*[@class='lm-Menu-itemLabel'][.='{item}']").click()


def scroll_to(browser, xpath):
    """JupyterLab draws only the cells that are near the window."""
    notebook = shown(browser, "//*[contains(@class, 'jp-WindowedPanel-outer')]")
    step = "const e = arguments[0], was = e.scrollTop; e.scrollTop += 500;"
    step += "if (e.scrollTop === was) e.scrollTop = 0"

    def found():
        visible = [e for e in browser.find_elements(By.XPATH, xpath) if e.is_displayed()]
        return visible[0] if visible else browser.execute_script(step, notebook)

    element = eventually(found, 120)
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
    return element


def take_the_tour(browser, printed, name):
    """From what `up` printed to lab 00's run in Airflow. Leaves pictures in reports/NAME."""
    pictures = ROOT / "reports" / name
    pictures.mkdir(parents=True, exist_ok=True)
    browser.get(re.search(r"Course: +(\S+)", printed)[1])
    start = shown(browser, "//p[contains(., 'Next: lab 00')]/a")
    browser.save_screenshot(pictures / "front-page.png")
    start.click()
    shown(browser, "//*[contains(text(), '| Idle')]")

    choose(browser, "Run", "Run All Cells")

    scroll_to(browser, "//b[.='Not attempted: all_at_once']")
    browser.save_screenshot(pictures / "verdict.png")
    for theme in ("Light", "Dark"):
        choose(browser, "Settings", "Theme", f"JupyterLab {theme}")
        shown(browser, f"//body[@data-jp-theme-name='JupyterLab {theme}']")
        eventually(lambda: not browser.find_elements(By.ID, "jupyterlab-splash"))
        plot = scroll_to(browser, "//img[starts-with(@src, 'data:image/png')]")
        assert plot.size["width"] > 500
        browser.save_screenshot(pictures / f"plot-{theme.lower()}.png")

    link = "(//div[contains(@class, 'jp-CodeCell')][contains(., 'most calls')]//a)[1]"
    scroll_to(browser, link).click()
    browser.switch_to.window(eventually(lambda: browser.window_handles[1:])[0])
    user, password = re.search(r"user (\w+), password (\S+)\)", printed).groups()
    shown(browser, "//input[@name='username']").send_keys(user)
    shown(browser, "//input[@name='password']").send_keys(password)
    shown(browser, "//button[@type='submit']").click()
    shown(browser, "//*[text()='add_up']")
    browser.save_screenshot(pictures / "airflow.png")
    assert "/dags/morning_stock/runs/" in browser.current_url
