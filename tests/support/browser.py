from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.airflow_home import PASSWORD
from tests.support.servers import program

NO_ANIMATION = """
const still = new CSSStyleSheet();
still.replaceSync("* { animation-duration: 1ms !important; animation-iteration-count: 1 !important }");
document.adoptedStyleSheets.push(still);
"""


@contextmanager
def chromium(**options):
    with sync_playwright() as playwright:
        # With no GPU, Chromium would emulate one, and each spinner of Airflow's would keep a core busy.
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=["--disable-gpu"])
        defaults = {"viewport": {"width": 1400, "height": 1000}, "timezone_id": "UTC"}
        context = browser.new_context(**defaults | options)
        context.add_init_script(NO_ANIMATION)
        page = context.new_page()
        page.set_default_timeout(90_000)
        yield page


def log_in(page, home, user="admin", at=None):
    page.goto(at or home.url)
    page.fill("input[name=username]", user)
    page.fill("input[name=password]", PASSWORD)
    page.click("button[type=submit]")
    page.wait_for_url(lambda url: "/auth/" not in url)


def start_backfill(page, home, dag, first, last):
    page.goto(f"{home.url}/dags/{dag}")
    page.get_by_role("button", name="Trigger").first.click()
    page.get_by_text("Backfill", exact=True).last.click()
    for day in (first, last):
        page.get_by_text("Select date and time").first.click()
        page.locator("input[placeholder*='YYYY']:visible").first.fill(day)
        page.get_by_text("Date Range").click()
    page.get_by_role("button", name="Run Backfill").click()


def clear_failed_tasks(page):
    """On a run's page."""
    page.get_by_role("button", name="to clear").first.click()
    page.get_by_text("Clear only failed tasks").click()
    with page.expect_response(lambda reply: "/clear" in reply.url and not reply.request.post_data_json["dry_run"]):
        page.get_by_role("button", name="Confirm").click()
