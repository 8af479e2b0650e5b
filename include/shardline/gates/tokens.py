"""Gates on what the tokenizer made of new rows."""

from shardline.gates.evidence import ENOUGH_ROWS, Evidence, Finding, exceeds


def length_drift(evidence: Evidence, limit: float) -> Finding | None:
    examples = sum(day.examples for day in evidence.recent)
    if min(examples, evidence.new.examples) < ENOUGH_ROWS:
        return None
    old, new = sum(day.tokens for day in evidence.recent) / examples, evidence.new.tokens / evidence.new.examples
    return Finding(
        new <= old * limit and old <= new * limit, f"{new:,.0f} tokens an example, against {old:,.0f} lately"
    )


def truncated(evidence: Evidence, limit: float) -> Finding | None:
    if not (examples := evidence.new.examples + evidence.new.too_long):
        return None
    count = evidence.new.truncated + evidence.new.too_long
    return Finding(not exceeds(count, examples, limit), f"{count / examples:.1%} of new examples reach max_length")


def unknown(evidence: Evidence, limit: float) -> Finding | None:
    if evidence.new.examples < ENOUGH_ROWS or not evidence.new.tokens:
        return None
    share = evidence.new.unknown / evidence.new.tokens
    return Finding(share <= limit, f"{share:.1%} of new tokens are unknown to the tokenizer")
