"""What earlier releases stored opens, and can be built on. What later ones store is refused."""

import json
import shutil
from pathlib import Path

import pytest
from datasets import load_from_disk

import shardline
from shardline.cli import main
from shardline.errors import DatasetError
from tests.support.project import ROOT, as_jsonl, make_rows

STORED = ROOT / "tests/stored/format_1_kinds"
KINDS = ["classification", "multi_label", "instruction", "chat", "text"]


def expected_of(kind):
    return json.loads((STORED / kind / "expected.json").read_text(encoding="utf-8"))


def splits_by_id(rows):
    listed = ((row["id"], split) for split, each in rows.items() for row in each)
    return {each: split for ids, split in listed for each in ([ids] if isinstance(ids, str) else ids)}


def rows_of(splits):
    return {name: split.to_list() for name, split in splits.items()}


@pytest.mark.parametrize("kind", KINDS)
def test_format_1_loads_verifies_exports_and_resumes(kind, tmp_path):
    uri, expected = str(STORED / kind / "dataset"), expected_of(kind)
    version = shardline.open_version(uri)
    assert (version.manifest.format_version, version.labels) == (1, expected["labels"])
    assert rows_of(shardline.load(uri)) == expected["rows"]
    assert version.rejects()["reason"].to_pylist() == ["duplicate"] * 2
    assert main(["verify", uri]) == main(["export", uri, str(tmp_path / "export")]) == 0
    assert rows_of(load_from_disk(tmp_path / "export")) == expected["rows"]
    loader = shardline.Loader(uri, batch_size=2, numpy=True, seed=3)
    loader.load_state_dict(expected["state"])
    batches, pad = [batch["input_ids"].tolist() for batch in loader], version.manifest.tokenizer.pad_id
    if version.manifest.packed:  # these rows were padded then, and come as one flat row now
        batches, expected["batches"] = (
            [[token for row in batch for token in row if token != pad] for batch in each]
            for each in (batches, expected["batches"])
        )
    assert batches == expected["batches"]
    with pytest.raises(DatasetError, match=r"has format 1, .* Build again"):
        version.origins("train")


@pytest.mark.parametrize("with_cache", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_format_1_is_built_on_with_no_row_moved_and_no_label_changed(kind, with_cache, tmp_path):
    for name in (kind, "tokenizer"):
        shutil.copytree(STORED / name, tmp_path / name)
    folder, expected = tmp_path / kind, expected_of(kind)
    if not with_cache:
        shutil.rmtree(folder / "dataset/cache")
    old = shardline.open_version(folder / "dataset")
    record = json.loads((folder / "raw/2026-01-02/part.jsonl").read_text(encoding="utf-8").splitlines()[1])
    text = "a new day brings other words"
    new = {"text": text, "instruction": text, "label": "absent", "id": "new"}
    if "messages" in record:
        new["messages"] = [{"role": "user", "content": text}, record["messages"][1]]
    (folder / "raw/2026-01-03").mkdir()
    (folder / "raw/2026-01-03/part.jsonl").write_text(as_jsonl([record | new]), encoding="utf-8")

    shardline.build(folder / "spec.yaml")
    version, splits = shardline.open_version(folder / "dataset"), splits_by_id(rows_of(shardline.load(old.store.root)))
    assert splits.pop("new")
    assert splits == splits_by_id(expected["rows"])
    assert version.labels == (expected["labels"] and [*expected["labels"], "absent"])
    assert (version.manifest.format_version, version.manifest.columns) == (2, old.manifest.columns)
    assert len(version.origins("train")) == sum(shard.rows for shard in version.shards("train"))
    assert main(["gc", old.store.root, "--delete", "--keep", "2"]) == main(["verify", old.store.root, old.id]) == 0
    assert main(["diff", old.store.root]) == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format_version": 3}, "has format 3,"), ({"needs": ["holes"]}, "has format 2 with holes,")],
)
def test_what_a_later_release_stores_is_refused(project, change, message):
    version = project.write("a.csv", make_rows(30)).build().version
    path = Path(project.out, "versions", version, "manifest.json")
    path.write_text(json.dumps(json.loads(path.read_bytes()) | change), encoding="utf-8")
    for use in (lambda: shardline.load(project.out), project.build):
        with pytest.raises(DatasetError, match=f"{message} which is newer than this release. Upgrade"):
            use()
