"""A first spec, from a look at the files."""

import os
from functools import partial
from pathlib import Path

from shardline.commands.init.drafts import draft_source
from shardline.commands.init.mixes import draft_mix
from shardline.commands.proposing.yaml_text import as_yaml
from shardline.kinds.guessing import guess_tokenizer


def guess_spec(uri: str, name: str, folder: Path) -> str:
    """YAML for a spec in `folder`, with a comment on each guess. A relative path stays relative."""
    spelt = str if "://" in uri or os.path.isabs(uri) else partial(os.path.relpath, start=folder)
    uri = uri.rstrip("/") if "://" in uri else os.path.abspath(uri)
    if mix := draft_mix(uri, spelt):
        lines = ["sources:  # guess: their columns differ. Each may have a share"]
        for source, draft in mix.items():
            lines += [f"  {as_yaml(source)}:", *(f"    {line}" for line in (*draft.source, *draft.task_lines))]
    else:
        draft = draft_source(uri, spelt)
        lines = ["source:", *(f"  {line}" for line in draft.source), *draft.task_lines]
    texts = [text for each in mix.values() or [draft] for text in each.texts]
    name_of_tokenizer, max_length = guess_tokenizer(draft.task, texts)
    return "\n".join(
        [
            "# A first draft. Check each guess, then try it with `shardline preview` and `shardline build`.",
            f"name: {as_yaml(name)}",
            *lines,
            "tokenizer:",
            f"  name: {name_of_tokenizer}  # guess: name the model that you will train",
            f"  max_length: {max_length}  # guess: `shardline preview` says what would fit",
            "output:",
            f"  uri: output/{name}\n",
        ]
    )
