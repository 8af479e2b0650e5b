"""`airflow standalone`, with the plugin's pages in Chromium."""

import os
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from shardline.storage import open_store
from tests.support.airflow_home import AirflowHome
from tests.support.browser import chromium, log_in
from tests.support.project import Project, make_rows

TODAY = datetime.now(UTC).date()
MARKUP = "<img src=x onerror=\"document.title='run'\">"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def night(tmp_path_factory, s3_endpoint):
    """Airflow after one night of two DAGs, of which one failed a gate. Only a connection knows where S3 is."""
    folder = tmp_path_factory.mktemp("standalone")
    connection = f"aws://{os.environ['AWS_ACCESS_KEY_ID']}:{os.environ['AWS_SECRET_ACCESS_KEY']}@/?endpoint_url={quote(s3_endpoint)}"
    home = AirflowHome(
        folder / "airflow", AIRFLOW_CONN_LAKE=connection, AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS="admin:admin,guest:"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", s3_endpoint)
        project = Project(folder / "good", "s3://ready/night/raw", "s3://ready/night/out").daily()
        for age in (0, 1, 2):
            project.write(f"dt={TODAY - timedelta(age)}/part.csv", make_rows(100, age, ["plain", MARKUP]))
        home.add(project.set(schedule="0 0 * * *", tokenizer={"num_proc": 2}, airflow={"conn_id": "lake"}), "nightly")
        home.add(Project(folder / "bad").write("a.jsonl", [*make_rows(50), *[{"text": MARKUP}] * 50]), "gated")
        with home.start("standalone"):
            home.unpause("nightly")
            home.unpause("gated")
            yield home, project, {dag: home.finished_runs(dag)[0] for dag in ("nightly", "gated")}


def test_the_scheduler_builds_the_day_that_just_ended(night, tmp_path):
    home, project, runs = night
    assert (runs["nightly"]["run_type"], runs["nightly"]["state"]) == ("scheduled", "success")
    version, (event,) = project.version(), home.events("nightly")
    assert (version.manifest.data_date, version.manifest.rows.read) == (TODAY - timedelta(1), 200)
    assert (event["extra"]["version"], event["extra"]["class_weights"]) == (version.id, version.class_weights())
    assert "select: 200 rows" in home.logs("nightly", "select")
    by_hand = Project(tmp_path, project.raw).daily()
    assert by_hand.command("build", by_hand.spec_path(), "--date", TODAY - timedelta(1)).returncode == 0
    assert by_hand.shards() == project.shards()


def test_the_pages_when_logged_in(night):
    home, project, runs = night
    with chromium() as page:
        log_in(page, home)
        page.goto(f"{home.url}/plugin/datasets")
        frame = page.frame_locator("iframe")
        expect(frame.get_by_text("No dataset is published")).to_be_visible()
        page.screenshot(path=home.folder / "datasets.png")
        frame.get_by_role("link", name=project.version().id).click()
        expect(frame.get_by_text(MARKUP).first).to_be_attached()
        assert frame.locator("img").count() == 0

        for dag, text in {"nightly": "Load this version", "gated": "Nothing was published"}.items():
            page.goto(f"{home.url}/dags/{dag}/runs/{quote(runs[dag]['dag_run_id'])}/plugin/dataset-report")
            expect(frame.get_by_text(text)).to_be_attached()
            page.screenshot(path=home.folder / f"{dag}.png")

        links = home.api(
            "GET", f"dags/nightly/dagRuns/{quote(runs['nightly']['dag_run_id'])}/taskInstances/publish/links"
        )
        assert page.goto(links["extra_links"]["Report"]).ok
        open_store(project.out).write("report.html", b"not a version's")
        for query in ("nightly/report?version=..", f"gated/report?dataset=nightly&version={project.version().id}"):
            assert page.goto(f"{home.url}/shardline/dags/{query}").status == 404


def test_the_pages_need_a_login_and_access_to_the_dag(night):
    home, project, _ = night
    report = f"{home.url}/shardline/dags/nightly/report?version={project.version().id}"
    with chromium() as page:
        assert [page.goto(url).status for url in (f"{home.url}/shardline/", report)] == [401, 401]
        log_in(page, home, "guest")
        assert page.goto(report).status == 403
        page.goto(f"{home.url}/shardline/")
        expect(page.get_by_text("No DAG that you may see")).to_be_visible()
