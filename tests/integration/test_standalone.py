"""`airflow standalone`, as an operator meets it in Chromium. Screenshots are left in Airflow's folder.

This Airflow has only requirements.txt installed, and the project's three folders copied into its home.
"""

import csv
import gzip
import os
import secrets
import socket
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

import httpx
import pytest
from playwright.sync_api import expect

from shardline.catalog.history import pin, roll_back
from shardline.catalog.version import manifests
from shardline.storage import open_store
from tests.support.airflow_home import AirflowHome
from tests.support.browser import chromium, clear_failed_tasks, log_in
from tests.support.environments import airflow_with_requirements, copy_project
from tests.support.project import Project, as_jsonl, make_rows
from tests.support.servers import wait_for

TODAY = datetime.now(UTC).date()
MARKUP = "<img src=x onerror=\"document.title='run'\">"
LONG_LABELS = [f"customer_support/account/{number}/locked_out/enterprise" for number in range(29)]
JAPANESE = "お客様サポート・アカウントがロックされてログインできない場合のお問い合わせ"
OWN_DAG = """
from airflow.sdk import DAG
from shardline.airflow import dataset_task_group

with DAG("pair", default_args={{"aws_conn_id": "unused"}}):
    for path in {paths!r}:
        dataset_task_group(path)
"""
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def projects(tmp_path_factory):
    folder = tmp_path_factory.mktemp("projects")
    names = ["gated", "first", "second", "many", "silent", "unconnected", "twins", "removed"]
    made = SimpleNamespace(**{name: Project(folder / name).set(name=name, schedule=None) for name in names})
    for day in (1, 2, 3):
        made.gated.write_day(day, as_jsonl(make_rows(50, day)) + f"=1+{day} {MARKUP}\n" * 10)
    # A tokenizer that no cache holds, so that the stage needs a child of its own to load it.
    made.first.write("a.csv", make_rows(20)).set(tokenizer={"add_tokens": [f"<{secrets.token_hex(8)}>"]})
    made.second.write("a.jsonl.gz", gzip.compress(as_jsonl(make_rows(200)).encode())[:-200])
    made.many.write("a.csv", make_rows(600, labels=[*LONG_LABELS, JAPANESE]))
    for number in range(32):
        made.many.set(card={"description": str(number)}).build()
    pin(store := open_store(made.many.out), "latest")
    roll_back(store, None)
    for project, conn_id in [(made.silent, "silent"), (made.unconnected, "absent")]:
        project.set(output={"uri": f"s3://ready/{conn_id}"}, airflow={"conn_id": conn_id})
    return made


@pytest.fixture(scope="module")
def night(tmp_path_factory, s3_endpoint, projects):
    """Airflow after one night, in which some DAGs failed. Only a connection knows where S3 is."""
    folder, keys = (
        tmp_path_factory.mktemp("standalone"),
        "{AWS_ACCESS_KEY_ID}:{AWS_SECRET_ACCESS_KEY}".format(**os.environ),
    )
    with pytest.MonkeyPatch.context() as patch, socket.create_server(("127.0.0.1", 0)) as silent:
        airflow_with_requirements(folder / "venv")
        home = AirflowHome(
            copy_project(folder),
            folder / "venv/bin",
            PYTHONPATH=None,
            AIRFLOW_CONN_LAKE=f"aws://{keys}@/?endpoint_url={quote(s3_endpoint)}",
            AIRFLOW_CONN_SILENT=f"aws://{keys}@/?endpoint_url=http%3A//127.0.0.1:{silent.getsockname()[1]}",
            AIRFLOW__CORE__DAGS_FOLDER=None,
            AIRFLOW__DAG_PROCESSOR__STALE_DAG_THRESHOLD="1",
            AIRFLOW__SCHEDULER__PARSING_CLEANUP_INTERVAL="5",
        )
        home.migrate()
        (folder / "include/tokenizers.py").write_text("raise ImportError('a module of the project hides a library')")
        paths = [str(each.spec_path()) for each in (projects.first, projects.second)]
        (folder / "dags/own.py").write_text(OWN_DAG.format(paths=paths))
        patch.setenv("AWS_ENDPOINT_URL", s3_endpoint)
        projects.nightly = Project(folder / "good", "s3://ready/night/raw", "s3://ready/night/out").daily()
        for age in (0, 1, 2):
            projects.nightly.write(f"dt={TODAY - timedelta(age)}/part.csv", make_rows(100, age, ["plain", MARKUP]))
        projects.nightly.set(schedule="0 0 * * *", tokenizer={"num_proc": 2}, airflow={"conn_id": "lake"})
        for name in ("nightly", "gated", "many", "silent", "unconnected", "twins", "removed"):
            home.add(getattr(projects, name), name)
        (home.specs / "twins-eu.yaml").write_text((home.specs / "twins.yaml").read_text().replace("/out", "/eu"))
        with home.start("standalone"):
            home.unpause("nightly")
            for dag in ("gated", "pair", "twins"):
                home.trigger(dag)
            (home.specs / "removed.yaml").unlink()
            home.runs = {dag: home.finished_runs(dag)[0] for dag in ("nightly", "gated", "pair", "twins")}
            yield home


@pytest.fixture(scope="module")
def page(night):
    with chromium() as page:
        log_in(page, night)
        yield page


def open_tab(page, home, dag):
    page.goto(f"{home.run_url(dag, home.runs[dag])}/plugin/dataset-report")
    return page.frame_locator("iframe")


def look_at(page, home, name, url=None):
    """Wide inside Airflow, and then by itself on a phone, where nothing may stick out."""
    page.screenshot(path=home.folder / f"{name}-wide.png")
    phone = page.context.new_page()
    phone.set_viewport_size({"width": 390, "height": 800})
    phone.goto(url or page.frames[-1].url)
    phone.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
    phone.screenshot(path=home.folder / f"{name}-narrow.png", full_page=True)
    assert phone.evaluate("document.documentElement.scrollWidth") == 390
    page.bring_to_front()
    return phone


def test_the_scheduler_builds_the_day_that_just_ended(night, projects, tmp_path):
    run, project, yesterday = night.runs["nightly"], projects.nightly, TODAY - timedelta(1)
    assert (run["run_type"], run["state"], run["note"]) == ("scheduled", "success", f"Data date: {yesterday}")
    version, (event,) = project.version(), night.events("nightly")
    assert (version.manifest.data_date, version.manifest.rows.read) == (yesterday, 200)
    assert (event["extra"]["version"], event["extra"]["class_weights"]) == (version.id, version.class_weights())
    assert "select: 200 rows" in night.logs("nightly", "select")
    by_hand = Project(tmp_path, project.raw).daily()
    assert by_hand.command("build", by_hand.spec_path(), "--date", yesterday).returncode == 0
    assert by_hand.shards() == project.shards()


def test_the_plugin_comes_from_its_folder_and_nothing_fails_to_import(night):
    (plugin,) = [each for each in night.api("GET", "plugins")["plugins"] if each["name"] == "shardline"]
    assert plugin["source"].endswith("shardline_plugin.py")
    assert night.api("GET", "plugins/importErrors")["import_errors"] == []
    assert night.api("GET", "importErrors")["import_errors"] == []


def test_the_datasets_page(night, projects, page):
    wait_for(lambda: night.api("GET", "dags/removed")["is_stale"], "Airflow to miss the removed spec")
    page.goto(f"{night.url}/plugin/datasets")
    frame = page.frame_locator("iframe")
    expected = ["first", "gated", "many", "nightly", "second", "silent", "twins", "unconnected"]
    expect(frame.locator("h2")).to_have_text(expected)
    cards = dict(zip(expected, frame.locator("section").all(), strict=True))
    for name, texts in {
        "gated": ["Failed: 2026-01-03", "Nothing was published"],
        "many": ["Rolled back", "held back", "pinned", "All 32 versions"],
        "silent": ["did not answer"],
        "twins": ["twins-eu.yaml and", "twins.yaml have the same name"],
        "unconnected": ["no connection 'absent'"],
    }.items():
        assert [text for text in texts if text not in cards[name].inner_text()] == []
    look_at(page, night, "datasets")

    ids = [each.id for each in manifests(open_store(projects.many.out))]
    expect(cards["many"].locator("td a")).to_have_text(ids[:7])
    frame.get_by_role("link", name="All 32 versions").click()
    expect(frame.locator("td a")).to_have_text(ids[:30])
    look_at(page, night, "versions")
    frame.get_by_role("link", name="Older").click()
    expect(frame.locator("td a")).to_have_text(ids[30:])
    frame.get_by_role("link", name="many").click()
    expect(page).to_have_url(f"{night.url}/dags/many")
    expect(page.get_by_role("button", name="Trigger").first).to_be_visible()


def test_a_report_follows_the_theme_and_fits_a_phone(night, projects, page):
    page.evaluate("localStorage.setItem('theme', 'dark')")
    page.goto(f"{night.url}/plugin/datasets")
    frame = page.frame_locator("iframe")
    frame.get_by_role("link", name=projects.many.version().id).click()
    expect(frame.get_by_text("Load this version")).to_be_attached()
    expect(frame.locator("body")).to_have_css("background-color", "rgb(18, 21, 26)")
    phone = look_at(page, night, "report")
    names = phone.locator("section:has-text('Classes and weights') .bar span:first-child").all_inner_texts()
    assert len(set(names)) == 20
    assert set(names) <= {*LONG_LABELS, JAPANESE}
    assert phone.locator("td.label").first.bounding_box()["width"] > 300
    expect(frame.get_by_role("link", name="All datasets")).to_have_attribute("href", "/shardline/")
    page.evaluate("localStorage.removeItem('theme')")


def test_a_runs_page_has_its_day_and_its_report(night, projects, page):
    frame = open_tab(page, night, "nightly")
    expect(frame.get_by_text(MARKUP).first).to_be_attached()
    assert frame.locator("img").count() == 0
    expect(page.get_by_text(f"Data date: {TODAY - timedelta(1)}").first).to_be_visible()
    look_at(page, night, "night")
    open_store(projects.nightly.out).write("report.html", b"not a version's")
    for query in ("nightly/report?version=..", f"gated/report?dataset=nightly&version={projects.nightly.version().id}"):
        assert page.goto(f"{night.url}/shardline/dags/{query}").status == 404


def test_each_group_of_a_dag_has_its_own_report(night, page):
    frame = open_tab(page, night, "pair")
    expect(frame.get_by_text("second.select failed")).to_be_visible()
    expect(frame.locator("pre")).to_contain_text("a.jsonl.gz")
    look_at(page, night, "cut-off")
    frame.get_by_role("link", name="first").click()
    expect(frame.get_by_text("Load this version")).to_be_attached()
    run = quote(night.runs["pair"]["dag_run_id"])
    for task, title in {"first.publish": "first", "second.plan": "second"}.items():
        page.goto(night.api("GET", f"dags/pair/dagRuns/{run}/taskInstances/{task}/links")["extra_links"]["Report"])
        expect(page.locator("h1")).to_have_text(title)


def test_two_specs_of_one_name_turn_their_dag_red(night, projects, page):
    assert (night.runs["twins"]["state"], Path(projects.twins.out).exists()) == ("failed", False)
    expect(open_tab(page, night, "twins").locator("pre")).to_contain_text("twins-eu.yaml")
    page.goto(f"{night.url}/dags/twins")
    expect(page.get_by_text("have the same name").first).to_be_in_viewport()
    page.screenshot(path=night.folder / "twins.png")


def test_the_pages_need_a_login_and_are_not_kept(night, projects, page):
    report = f"{night.url}/shardline/dags/nightly/report?version={projects.nightly.version().id}"
    urls = f"{night.url}/shardline/", report, report.replace("report?", "rejects.csv?")
    assert [httpx.get(url).status_code for url in urls] == [401] * 3
    visitor = page.context.browser.new_page()
    log_in(visitor, night, at=report)
    expect(visitor.get_by_text("Load this version")).to_be_attached()
    visitor.goto(f"{night.url}/api/v2/auth/logout")
    visitor.go_back()
    expect(visitor.locator("input[name=password]")).to_be_visible()
    visitor.close()


def test_a_failed_night_explains_itself_and_is_mended(night, projects, page):
    """Last, since it changes what the pages show."""
    run_url = night.run_url("gated", night.runs["gated"])
    page.goto(f"{run_url}/tasks/select")
    expect(page.get_by_text("Nothing was published: 3 checks failed").first).to_be_in_viewport()
    page.screenshot(path=night.folder / "log.png")

    frame = open_tab(page, night, "gated")
    expect(frame.get_by_role("heading", name="30 records set aside", exact=True)).to_be_attached()
    assert frame.locator("img").count() == 0
    look_at(page, night, "gated")
    with page.expect_download() as download:
        frame.get_by_role("link", name="Download all records").click()
    with open(download.value.path(), encoding="utf-8-sig") as file:
        listed = [(int(row["line"]), row["record"][:5]) for row in csv.DictReader(file)]
    assert listed == [(line, f"'=1+{day}") for day in (1, 2, 3) for line in range(51, 61)]

    for day in (1, 2, 3):
        projects.gated.write_day(day, make_rows(50, day))
    clear_failed_tasks(page)
    page.goto("about:blank")  # or it would keep asking after the run
    wait_for(lambda: night.finished_runs("gated")[0]["state"] == "success", "the mended run")
    assert projects.gated.version().manifest.rows.read == 150
    assert [event["extra"]["version"] for event in night.events("gated")] == [projects.gated.version().id]
    expect(open_tab(page, night, "gated").get_by_text("Load this version")).to_be_attached()
