import pytest

from shardline.errors import GateError, SpecError
from tests.support.project import make_rows


def responses(prompts, seed):
    rows = make_rows(2 * len(prompts), seed)
    return [row | {"prompt": prompts[number // 2]} for number, row in enumerate(rows)]


PROMPTS = [row["text"] for row in make_rows(100, 9)]


def paired(project):
    return project.set(task={"text": ["prompt", "text"]}, output={"keep": ["prompt", "text"]})


def straddling(project):
    return len({(row["prompt"], row["split"]) for row in project.rows()}) - len(PROMPTS)


def test_responses_to_one_prompt_share_a_split(project):
    paired(project).write_day(1, responses(PROMPTS, 1)).build()
    project.write_day(2, responses(PROMPTS, 2)).build()
    assert (straddling(project), len(project.version().manifest.splits), project.rejects()) == (0, 3, [])


def test_published_pairs_keep_their_splits_until_consent(project, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("shardline.stages.plan.with_pairs_grouped", lambda spec, _: spec)
        earlier.setattr("shardline.stages.check.check_pairs", lambda *_: [])
        paired(project).write_day(1, responses(PROMPTS, 1)).build()
    before = project.splits()
    version = project.write_day(2, responses(PROMPTS, 2)).build().version
    assert before.items() < project.splits().items()
    assert any("split.group_by" in notice for notice in project.version().manifest.notices)
    project.set(split={"resplit_after": version}).build()
    project.write_day(3, responses(PROMPTS, 3)).build()
    assert straddling(project) == 0


def test_a_few_topics_are_no_groups(project):
    paired(project).write("a.jsonl", responses(["tax", "rail", "schools"] * 50, 1))
    with pytest.raises(GateError, match=r"split\.group_by to 'text'"):
        project.build()
    project.set(split={"group_by": "text"}).build()
    assert len(project.version().manifest.splits) == 3


def test_stratifying_may_not_part_them(project):
    paired(project).write("a.jsonl", responses(PROMPTS, 1)).set(split={"stratify": True})
    with pytest.raises(SpecError, match=r"split\.group_by to 'prompt'"):
        project.build()
    project.set(task={"text": ["text", "prompt"]}).build()
    assert project.version().manifest.rows.kept == 200
