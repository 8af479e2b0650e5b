"""What the plugin knows of a DAG's datasets. It sees only the serialized DAG, so the facts travel in a task's docs."""

import json
from typing import Any, NamedTuple

ASSET_GROUP = "dataset"
BROKEN_TAG = "broken spec"
_START = '{"shardline": '


class DatasetFacts(NamedTuple):
    group: str
    """What the ids of its tasks start with."""
    name: str
    uri: str | None
    conn_id: str | None
    problem: str | None
    """What is wrong with its spec."""

    def as_doc_json(self) -> str:
        return json.dumps({"shardline": self._asdict()})


def facts_in(dag: Any) -> list[DatasetFacts]:
    docs = (getattr(task, "doc_json", None) or "" for task in dag.tasks)
    return [DatasetFacts(**json.loads(doc)["shardline"]) for doc in docs if doc.startswith(_START)]
