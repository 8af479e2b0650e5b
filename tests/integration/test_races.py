import json
import subprocess

from shardline.catalog.history import manifests
from shardline.catalog.verifying import problems_of
from shardline.storage import open_store
from tests.support.project import BIN, Project, make_rows


def test_four_backfills_race(tmp_path, bucket):
    project = Project(tmp_path, f"{bucket}/raw", f"{bucket}/out").set(source={"window_days": 1})
    project.settings["gates"] = {"max_label_drift": None}  # each day brings its own labels
    rows = {
        day: make_rows(80, day, ["old", label]) for day, label in enumerate(["old", "red", "old", "blue", "old"], 1)
    }
    for day in rows:
        project.write_day(day, rows[day])
    project.build(1)
    command = [BIN / "shardline", "build", project.spec_path(), "--json", "--date"]
    builds = {day: subprocess.Popen([*command, f"2026-01-0{day}"], stdout=subprocess.PIPE) for day in (5, 2, 4, 3)}
    versions = {day: json.loads(build.communicate()[0])["version"] for day, build in builds.items()}

    assert project.version().id == versions[5]
    labels = json.loads(open_store(project.out).read("labels.json"))["labels"]
    assert sorted(labels) == ["blue", "old", "red"]
    for manifest in manifests(open_store(project.out)):
        version = project.version(manifest.id)
        assert version.labels == labels[: len(version.labels)]
        assert not list(problems_of(version))
        used = {label for label, n in zip(version.labels, manifest.class_weights.counts["train"], strict=True) if n}
        assert used == {row["label"] for row in rows[manifest.data_date.day]}
