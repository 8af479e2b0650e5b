"""Which short evaluation texts are telling enough to look for inside longer ones."""

import re

import orjson

from shardline.fingerprints.characters import KIND_SHIFT, UNSPACED, folding

_LEAST_WORDS_OF_QUESTION, _LEAST_WORDS_OF_SENTENCE, _LEAST_WORDS = 3, 4, 6
_USERS = ("user", "human")
_QUESTION = re.compile(r"[?\uff1f\u061f]\W*$|^\W*(who|what|when|where|which|why|how)\b", re.IGNORECASE)
_STOCK_WORDS = re.compile(
    "a|an|the|of|to|in|on|at|for|with|about|and|or|not|no|yes|is|are|was|were|be|am|do|does|did|don|can|could|would|will"
    "|have|has|i|me|my|you|your|we|it|its|this|that|these|those|there|s|t|m|who|what|when|where|which|why|how|so|very"
    "|much|all|none|both|one|above|below|following|statements?|true|false|(in)?correct|right|answer|question|know|sure"
    "|think|mean|help|please|thanks?|next|happens|best|choose|options?"
)


def is_telling(text: str) -> bool:
    """Whether a short text is specific enough to look for, unlike "Yes" or "Which of the following is true?"."""
    words = re.findall(r"[^\W_]+", text.lower())
    if all(map(_STOCK_WORDS.fullmatch, words)):
        return False
    size = sum(max(1, sum(map(is_unspaced, word)) / 2) for word in words)
    if _QUESTION.search(text):
        return size >= _LEAST_WORDS_OF_QUESTION
    return size >= (_LEAST_WORDS_OF_SENTENCE if text.rstrip().endswith((".", "。")) else _LEAST_WORDS)


def is_unspaced(letter: str) -> bool:
    table = folding()
    return not letter.isascii() and table.folded[table.at[ord(letter)]] >> KIND_SHIFT == UNSPACED


def user_turns(cell: str) -> list[str]:
    """The questions of an evaluation text that is a list of messages."""
    try:
        messages = orjson.loads(cell)
    except orjson.JSONDecodeError:
        return []
    asked = (each for each in messages if isinstance(each, dict) and each.get("role", each.get("from")) in _USERS)
    return [text for each in asked if isinstance(text := each.get("content", each.get("value")), str)]
