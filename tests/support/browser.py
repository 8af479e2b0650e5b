from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.airflow_home import PASSWORD
from tests.support.servers import program


@contextmanager
def chromium(**options):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        page = browser.new_page(**{"viewport": {"width": 1400, "height": 1000}, "timezone_id": "UTC"} | options)
        page.set_default_timeout(90_000)
        yield page


def log_in(page, home, user="admin"):
    page.goto(home.url)
    page.fill("input[name=username]", user)
    page.fill("input[name=password]", PASSWORD)
    page.click("button[type=submit]")
    page.wait_for_url(lambda url: "/auth/" not in url)
