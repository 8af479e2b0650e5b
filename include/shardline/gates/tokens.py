"""Gates on what the tokenizer made of new rows."""

import math

from shardline.gates.chance import SIGMAS
from shardline.gates.evidence import ENOUGH_ROWS, ENOUGH_TO_COMPARE, Evidence, Finding, exceeds


def length_drift(evidence: Evidence, limit: float) -> Finding | None:
    """Judge the mean length. A few very long examples move a small day's mean by chance."""
    examples = sum(day.examples for day in evidence.recent)
    if min(examples, evidence.new.examples) < ENOUGH_TO_COMPARE:
        return None
    old, new = sum(day.tokens for day in evidence.recent) / examples, evidence.new.tokens / evidence.new.examples
    old_variance = max(sum(day.squares for day in evidence.recent) / examples - old**2, 0)
    new_variance = max(evidence.new.squares / evidence.new.examples - new**2, old_variance)
    noise = math.sqrt(new_variance / evidence.new.examples + old_variance / examples)
    passes = (new <= old * limit and old <= new * limit) or abs(new - old) <= SIGMAS * noise
    return Finding(passes, f"{new:,.0f} tokens an example, against {old:,.0f} lately")


def truncated(evidence: Evidence, limit: float) -> Finding | None:
    if not (examples := evidence.new.examples + evidence.new.too_long):
        return None
    count = evidence.new.truncated + evidence.new.too_long
    return Finding(not exceeds(count, examples, limit), f"{count / examples:.1%} of new examples reach max_length")


def unknown(evidence: Evidence, limit: float) -> Finding | None:
    """Inputs and outputs are judged apart, since long inputs would hide outputs that are wholly unknown."""
    new = evidence.new
    if new.examples < ENOUGH_ROWS or not new.tokens:
        return None
    shares = {
        f"the new {side}s' tokens": lost / max(lost + new.known_by_side[side], 1)
        for side, lost in new.unknown_by_side.items()
    } or {"new tokens": new.unknown / new.tokens}
    worst = max(shares, key=shares.__getitem__)
    text = f"{shares[worst]:.1%} of {worst} are unknown to the tokenizer"
    if shares[worst] <= limit:
        return Finding(True, text)
    return Finding(False, f"{text}. If the text is as it should be, set tokenizer.name to a model that can spell it")
