"""The manual's pages, and their fenced blocks."""

import re
from typing import NamedTuple

from tests.support.project import ROOT

PAGES = {path.name: path.read_text() for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
FENCED = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.DOTALL | re.MULTILINE)


class Block(NamedTuple):
    page: str
    line: int
    language: str
    text: str

    @property
    def place(self):
        return f"{self.page}:{self.line}"

    @property
    def file_name(self):
        """From a first line such as `# hooks.py, beside the spec`."""
        named = re.match(r"# (\w+\.(py|yaml))\b", self.text)
        return named and named[1]

    @property
    def is_dag(self):
        return self.language == "python" and "shardline.airflow" in self.text


def path_of(page):
    return ROOT / page if page == "README.md" else ROOT / "docs" / page


def blocks(page=None, language=None):
    return [
        Block(name, text.count("\n", 0, found.start()) + 1, found[2], re.sub(f"(?m)^{found[1]}", "", found[3]))
        for name, text in PAGES.items()
        for found in FENCED.finditer(text)
        if page in (None, name) and language in (None, found[2])
    ]


def recipe(heading):
    """The last block of Python under a heading of the training page."""
    section = re.search(rf"^### {heading}\n(.*?)^##", PAGES["training.md"], re.DOTALL | re.MULTILINE)[1]
    return [found[3] for found in FENCED.finditer(section) if found[2] == "python"][-1]
