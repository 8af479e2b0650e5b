import re

import jsonschema
import pytest
import yaml

from scripts.spec_reference import generated, schema
from shardline.spec import load_spec, parse_spec
from shardline.stages.runner import build
from tests.support.project import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def snippets(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def test_the_spec_reference_is_up_to_date():
    for path, text in generated().items():
        assert path.read_text() == text, "run scripts/spec_reference.py"


def test_specs_and_their_fragments_fit_the_model_and_the_schema():
    specs = [path.read_text() for path in ROOT.glob("*/specs/*.yaml")]
    whole = yaml.safe_load(snippets(PAGES[0], "yaml")[0])
    for text in specs + [snippet for page in PAGES for snippet in snippets(page, "yaml")]:
        given = yaml.safe_load(re.sub(r"day: ([\d-]+)", r"day: '\1'", text))
        document = whole | given | {"output": whole["output"] | given.get("output", {})}
        assert parse_spec(document, ROOT / "spec.yaml").name
        jsonschema.validate(document, schema())
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(whole | {"clean": {"min_char": 1}}, schema())


def test_the_training_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spec = load_spec(ROOT / "include/specs/support_tickets.yaml")
    output = spec.output.model_copy(update={"uri": str(tmp_path / "output/support_tickets")})
    build(spec.model_copy(update={"output": output}))
    names = {}
    exec("".join(snippets(ROOT / "docs/training.md", "python")), names)
    assert (len(names["first"]), names["resumed"].epoch) == (100, 1)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)[#)]", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
