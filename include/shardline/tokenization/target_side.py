"""How a tokenizer of `transformers` frames `text_target`. Translation models give it a language code of its own."""

from collections.abc import Sequence
from typing import Any

from shardline.tokenization.reference import Frame


def target_frame(tokenizer: Any, probes: Sequence[str]) -> Frame | None:
    """None if a target is more than its text's ids in a fixed frame, or its language is not set."""
    # NLLB would take the source's language for the target's, and mBART the unknown token.
    if hasattr(tokenizer, "tgt_lang") and not tokenizer.tgt_lang:
        return None
    texts = [tokenizer(probe, add_special_tokens=False)["input_ids"] for probe in probes]
    try:
        empty, *targets = (tokenizer(text_target=probe)["input_ids"] for probe in ("", *probes))
    except Exception:  # tasks that have no target can still use it
        return None
    if hasattr(tokenizer, "tgt_lang") and tokenizer.unk_token_id in [*empty, *tokenizer("")["input_ids"]]:
        return None  # a language code that it does not have
    frames = ((empty[:cut], empty[cut:]) for cut in range(len(empty) + 1))
    return next((frame for frame in frames if [[*frame[0], *ids, *frame[1]] for ids in texts] == targets), None)
