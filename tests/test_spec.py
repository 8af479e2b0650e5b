import pytest

from shardline.errors import SpecError
from shardline.spec import load_spec

LEAST = """\
name: example
source: {uri: raw/}
task: {kind: classification}
tokenizer: {name: some/model}
output: {uri: s3://sets/example/}
"""


def load(tmp_path, text):
    (tmp_path / "spec.yaml").write_text(text)
    return load_spec(tmp_path / "spec.yaml")


def test_relative_paths_start_at_the_spec(tmp_path):
    (tmp_path / "mine").mkdir()
    spec = load(tmp_path, LEAST.replace("some/model", "mine"))
    assert spec.source.uri == [str(tmp_path / "raw")]
    assert spec.tokenizer.name == str(tmp_path / "mine")
    assert spec.output.uri == "s3://sets/example"


def test_labels_stay_as_typed(tmp_path):
    spec = load(tmp_path, LEAST.replace("classification", "classification, labels: [no, 007, 1_2, null, 2024-01-01]"))
    assert spec.task.labels == ["no", "007", "1_2", "null", "2024-01-01"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (LEAST + "clean: {min_char: 3}", "clean: unknown key 'min_char'; the nearest is 'min_chars'"),
        (LEAST + "splits: {}", "unknown key 'splits'; the nearest is 'split'"),
        (LEAST + "clean: {dedupe: exactly}", "clean.dedupe: 'exactly' is not one of .* nearest is 'exact'"),
        (LEAST.replace("classification", "classify"), "nearest is 'classification'"),
        (LEAST + "clean: {min_chars: few}", "clean.min_chars: .*integer"),
        (LEAST + "split: {ratios: {train: 0.8, test: 0.1}}", "add up to 0.9"),
        (LEAST + "split: {ratios: {train: 0.9, valid: 0.1}}", "nearest is 'validation'"),
        (LEAST + "name: other", "line 6.*'name' is given twice"),
        (LEAST.replace("{name: some/model}", "{}"), "tokenizer.name: this key is required"),
        (LEAST.replace("raw/", "raw/, encoding: utf-9"), "source.encoding: 'utf-9'"),
        (LEAST.replace("raw/", "gs://raw"), "gs:// is not supported"),
        (LEAST + "\tclean:", "line 6: not valid YAML"),
        ("- a list", "expected keys and values"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_fix(tmp_path, text, words):
    with pytest.raises(SpecError, match=f"(?s)spec.yaml.*{words}"):
        load(tmp_path, text)


def test_credentials_are_refused_and_not_repeated(tmp_path):
    with pytest.raises(SpecError, match="credentials") as caught:
        load(tmp_path, LEAST.replace("s3://sets", "s3://key:hunter2@sets"))
    assert "hunter2" not in str(caught.value)
