import os
from datetime import date

import pytest

from shardline.errors import AccessError, InputError
from shardline.storage import open_store
from shardline.storage.listing import list_source
from shardline.storage.local import LocalStore
from tests.support.project import make_rows

FILES = ["a.csv", "a.csv.bak", "b.jsonl", "old/c.csv", "[x].csv", "_2024.csv"]
LITTER = ["_SUCCESS", ".a.csv.crc", "_temporary/0/d.csv", "old/.DS_Store", "~$a.csv", "_committed_12", "old_$folder$"]


@pytest.fixture(params=["folder", "s3"])
def root(request, tmp_path):
    return request.getfixturevalue("bucket") if request.param == "s3" else str(tmp_path)


def listed(root, keys, pattern, **options):
    for key in keys:
        open_store(root).write(key, b"x")
    return {file.uri.removeprefix(root + "/"): file.day for file in list_source(f"{root}/{pattern}", **options).files}


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("raw", FILES),
        ("raw/a.csv", ["a.csv"]),
        ("raw/*.jsonl", ["b.jsonl"]),
        ("raw/**/?.csv", ["a.csv", "old/c.csv"]),
        ("raw/[a-b].csv", ["a.csv"]),
        ("raw/[x].csv", ["[x].csv"]),
        ("raw/.a.csv.crc", [".a.csv.crc"]),
    ],
)
def test_files_folders_and_globs(root, pattern, expected):
    keys = [f"raw/{name}" for name in FILES + LITTER] + ["raw2/e.csv"]
    assert sorted(listed(root, keys, pattern)) == sorted(f"raw/{name}" for name in expected)


def test_exclude_matches_names_and_folders(root):
    found = listed(root, [f"raw/{name}" for name in FILES], "raw", exclude=["*.bak", "old/", "_*", "[x].csv"])
    assert list(found) == ["raw/a.csv", "raw/b.jsonl"]


def test_days_come_from_folders_or_names(root):
    keys = ["dt=2026-01-02/a.csv", "dt=2026-01-02/_SUCCESS", "notes.txt", "log-2026-01-03.csv"]
    assert listed(root, keys, "dt={date}") == {"dt=2026-01-02/a.csv": date(2026, 1, 2)}
    assert listed(root, keys, "log-{date}.csv") == {"log-2026-01-03.csv": date(2026, 1, 3)}


@pytest.mark.parametrize("name", ["2026-1-2", "2026-02-30", "20260102"])
def test_a_misnamed_day_is_not_passed_over(root, name):
    with pytest.raises(InputError, match=f"{name}.*YYYY-MM-DD"):
        listed(root, [f"dt={name}/a.csv"], "dt={date}")


def test_files_come_as_people_number_them(root):
    keys = ["a.csv", "a (2).csv", "a (10).csv", "hour=08/b.csv", "hour=9/p2.csv", "hour=9/p11.csv", "hour=10/a.csv"]
    assert list(listed(root, keys, "")) == keys


def test_the_later_hour_corrects_the_earlier(project):
    for hour, label in ((9, "bad"), (10, "good")):
        project.write(f"hour={hour}/a.csv", [*make_rows(50, hour), {"text": "corrected", "label": label}])
    project.build()
    assert dict(project.pairs())["corrected"] == "good"


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [("pipe", os.mkfifo, "pipe is a pipe"), ("caf\udce9.csv", os.mknod, r"caf\\xe9\.csv is not utf-8")],
)
def test_what_cannot_be_read_is_named_and_can_be_excluded(project, name, make, message):
    project.write("a.csv", make_rows(100))
    make(f"{project.raw}/{name}")
    with pytest.raises(InputError, match=message):
        project.build()
    assert project.set(source={"exclude": [f"{name[:3]}*"]}).build().rows.kept == 100


LOGS = {
    "Delta": "_delta_log/00000000000000000000.json",
    "Iceberg": "metadata/00001-9f1c.metadata.json",
    "Hudi": ".hoodie/hoodie.properties",
}
PART = "lake/t/data/dt=2026-01-02/part.parquet"
INSIDE = ["lake", "lake/t", "lake/t/**/*.parquet", "lake/t/data/dt={date}", "lake/t/data/dt=2026-01-02", "lake/*/data"]


@pytest.mark.parametrize("name", LOGS)
def test_a_table_is_refused_from_above_and_from_within(root, name):
    for pattern in INSIDE:
        with pytest.raises(InputError, match=f"lake/t is a table in the {name} format.*Export its current rows"):
            listed(root, [PART, f"lake/t/{LOGS[name]}"], pattern, exclude=["_delta_log", "metadata"])


def test_what_is_beside_a_table_is_read(root):
    keys = [PART, f"lake/t/{LOGS['Delta']}", "lake/t2/a.parquet", "metadata/notes.json"]
    assert list(listed(root, keys, "lake", exclude=["t/"])) == list(listed(root, [], "lake/t2")) == [keys[2]]
    assert list(listed(root, [], PART)) == [PART]


def test_folders_above_may_be_closed(tmp_path, monkeypatch):
    def only_own(store, prefix=""):
        if store.root != str(tmp_path):
            raise AccessError
        return usual(store, prefix)

    usual = LocalStore.list
    monkeypatch.setattr(LocalStore, "list", only_own)
    (tmp_path / "a.parquet").touch()
    assert [file.entry.key for file in list_source(str(tmp_path)).files] == ["a.parquet"]
