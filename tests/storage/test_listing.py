from datetime import date

import pytest

from shardline.errors import InputError
from shardline.storage import open_store
from shardline.storage.listing import list_source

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
