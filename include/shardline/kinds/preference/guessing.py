"""Whether a sample of records is preference data."""

import re
from collections.abc import Mapping, Sequence

from shardline.formats.records import MESSAGE_LIST
from shardline.kinds.preference.reading import VERDICTS

_SIDE = r"((response|answer|text|completion)_)?{}(_(response|answer|text|completion))?"


def guess_preference(sample: Mapping[str, Sequence[str]], question: str | None) -> dict[str, str] | None:
    """The keys of a spec's `task`. `question` is the column that is named most like a prompt."""

    # An object that is one message is sampled field by field.
    names = list(dict.fromkeys(re.sub(r"\.(from|value|role|content)$", "", name) for name in sample))

    def named(pattern: str) -> str | None:
        return next((name for name in names if re.fullmatch(pattern, name, re.IGNORECASE)), None)

    def holds_verdicts(name: str) -> bool:
        cells = {cell.strip().lower() for cell in sample[name]} - {""}
        return {"false" if cell == "-1" else VERDICTS.get(cell) for cell in cells} == {"true", "false"}

    task, prompt = {"kind": "preference"}, named("prompt") or question or named("context|history|post")
    keys = {"prompt": prompt, "chosen": named(_SIDE.format("chosen")), "rejected": named(_SIDE.format("rejected"))}
    if answer := keys["rejected"] and keys["chosen"]:
        task |= {key: name for key, name in keys.items() if name and name != key}
    else:
        answer, label = named("completion"), named("label|kto_tag")
        if not (answer and label and holds_verdicts(label) and (prompt or _are_messages(sample.get(answer, ["[]"])))):
            return None
        task |= {"prompt": prompt} if prompt and prompt != "prompt" else {}
        task |= {"completion": answer, "label": label}
    are_turns = _are_turns(sample.get(prompt or "", ()), sample.get(answer, ()))
    return task | ({"chat_template": "default"} if are_turns else {})


def _are_messages(cells: Sequence[str]) -> bool:
    return any(map(MESSAGE_LIST.match, cells[:20]))


def _are_turns(prompts: Sequence[str], answers: Sequence[str]) -> bool:
    """Whether these are texts that would run together, with no space between prompt and answer."""
    if _are_messages(prompts) or _are_messages(answers):
        return False
    pairs = list(zip(prompts, answers, strict=False))
    joints = [prompt[-1:] + answer.removeprefix(prompt)[:1] for prompt, answer in pairs]
    return 10 * sum(len(joint.strip()) == 2 and joint[0] not in ":>" for joint in joints) > len(pairs)
