import subprocess
import sys

from tests.support.project import DISTILBERT

EXPORT = """
import pathlib, sys
from shardline.tokenization.snapshot import export
export(pathlib.Path(sys.argv[1]), sys.argv[2], [])
print("torch.nn" in sys.modules)
"""


def test_transformers_saves_a_tokenizer_with_pytorch_kept_out(tmp_path):
    assert subprocess.check_output([sys.executable, "-c", EXPORT, tmp_path, DISTILBERT], text=True).split() == ["False"]
    assert (tmp_path / "facts.json").exists()
