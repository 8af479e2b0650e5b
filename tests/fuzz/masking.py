"""The labels of texts that are trained on in parts, against the library's offsets."""

from functools import cache, partial
from itertools import pairwise

from tests.fuzz.inputs import size, text
from tests.fuzz.tokenizing import ADDED, UNIGRAM, WORDPIECE, spellings_of, with_added
from tests.kinds.masked import SENTENCEPIECE, assert_labelled, definition_for

FAMILIES = {
    "byte_level": ["openai-community/gpt2", "Qwen style", "FacebookAI/roberta-base"],
    "wordpiece": WORDPIECE,
    "unigram": UNIGRAM,
    "sentencepiece": list(SENTENCEPIECE),
}


@cache
def definition_with(name, added):
    # The library panics where a token that is all spaces strips those that another has taken.
    return with_added(definition_for(name), added, [each for each in ADDED if not each.isspace()], normalized=0.3)


def make_parts(names, choices, rng):
    name, rows = rng.choice(names), []
    extra = [*ADDED, "<s>", "</s>", "<|im_start|>", *" \n▁"] if name in SENTENCEPIECE else spellings_of(name)
    for _ in range(1 + size(rng, 10)):
        parts = [text(rng, 8, extra) for _ in range(1 + size(rng, 6))]
        if rng.random() < 0.5:  # cut anywhere, even within an added token
            whole = "".join(parts)
            cuts = sorted(rng.randint(0, len(whole)) for _ in range(size(rng, len(whole) + 1)))
            parts = [whole[start:stop] for start, stop in pairwise([0, *cuts, len(whole)])]
        rows.append(parts)
    return name, rng.choice(choices), rows, rng.randrange(len(rows)), rng.random() < 0.7


def check_labels(name, added, rows, skipped, parsed):
    assert_labelled(definition_with(name, added), rows, skipped, parsed)


TARGETS = {
    f"masking_{family}": (
        partial(make_parts, names, range(1 if family == "byte_level" else 12 if family == "sentencepiece" else 4)),
        check_labels,
    )
    for family, names in FAMILIES.items()
}
