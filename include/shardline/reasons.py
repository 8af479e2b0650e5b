"""Why a record is set aside. One code feeds the counters, the reject files and the gates."""

from collections.abc import Mapping
from enum import StrEnum


class Reason(StrEnum):
    MALFORMED = "malformed"
    WRONG_FIELD_COUNT = "wrong_field_count"
    BROKEN_QUOTE = "broken_quote"
    BAD_UNICODE = "bad_unicode"
    TOO_DEEP = "too_deep"
    REPEATED_KEY = "repeated_key"
    WRONG_TYPE = "wrong_type"
    MISSING_TEXT = "missing_text"
    EMPTY_TEXT = "empty_text"
    MISSING_LABEL = "missing_label"
    UNKNOWN_LABEL = "unknown_label"
    REDACTED_LABEL = "redacted_label"
    BAD_MESSAGES = "bad_messages"
    NO_ANSWER = "no_answer"
    TEMPLATE_ERROR = "template_error"
    ANSWERS_NOT_FOUND = "answers_not_found"
    NO_STOP_TOKEN = "no_stop_token"
    MESSAGE_LEFT_OUT = "message_left_out"
    SYSTEM_LEFT_OUT = "system_prompt_left_out"
    TOOLS_LEFT_OUT = "tools_left_out"
    CALL_LEFT_OUT = "tool_call_left_out"
    RESULT_LEFT_OUT = "tool_result_left_out"
    REASONING_LEFT_OUT = "reasoning_left_out"
    INDENT_LEFT_OUT = "indentation_left_out"
    MISSING_GROUP = "missing_group"
    BAD_DATE = "bad_date"

    REPEATED_HEADER = "repeated_header"
    BLANK_LINE = "blank_line"
    ABOVE_HEADER = "above_header"
    UNLABELLED = "unlabelled"
    DO_NOT_TRAIN = "do_not_train"
    TOO_SHORT = "too_short"
    TOO_LONG = "too_long"
    OVER_MAX_LENGTH = "over_max_length"
    SPECIAL_TOKEN = "special_token"
    NO_KEEP_MATCH = "keep_pattern"
    DROP_MATCH = "drop_pattern"
    LANGUAGE = "language"
    FILTER_HOOK = "filter_hook"
    DUPLICATE = "duplicate"
    LABEL_CONFLICT = "label_conflict"
    LEAK = "leak"
    NEAR_COPY = "near_copy"
    NEAR_DUPLICATE = "near_duplicate"
    CONTAMINATED = "contaminated"


_ORDER = list(Reason)

FAULTS = frozenset(_ORDER[: _ORDER.index(Reason.REPEATED_HEADER)])
"""The reasons that mean something is wrong with the input, as opposed to a repeat or a filter that the spec chose."""

TEMPLATE_FAULTS = _ORDER[_ORDER.index(Reason.TEMPLATE_ERROR) : _ORDER.index(Reason.INDENT_LEFT_OUT) + 1]
"""Those that show only once a row meets the chat template."""

_LEFT_OUT = {
    Reason.MESSAGE_LEFT_OUT: "a message",
    Reason.SYSTEM_LEFT_OUT: "their system prompt",
    Reason.TOOLS_LEFT_OUT: "the definitions of their tools",
    Reason.CALL_LEFT_OUT: "a tool call",
    Reason.RESULT_LEFT_OUT: "a tool's result",
    Reason.REASONING_LEFT_OUT: "the reasoning of the last answer",
    Reason.INDENT_LEFT_OUT: "the indentation of an answer's first line",
}

ADVICE: dict[str, str] = {
    **{
        reason: f"The chat template leaves out {what}. Set task.chat_template to one that renders it."
        for reason, what in _LEFT_OUT.items()
    },
    Reason.NO_STOP_TOKEN: "The chat template ends an answer with no token. Set task.chat_template to one that has it.",
    Reason.SPECIAL_TOKEN: "If messages mean the tokens that they spell, list those in tokenizer.parse_special_tokens.",
    Reason.DO_NOT_TRAIN: "They are marked as not to be trained on.",
    Reason.BROKEN_QUOTE: "If a backslash escapes quotes, set source.escape. If they are text, set source.quote: none.",
    Reason.WRONG_FIELD_COUNT: "If the header lacks a column's name, list all of them in source.columns.",
    Reason.BAD_MESSAGES: "Each message needs a known role, and text for its content.",
    Reason.TEMPLATE_ERROR: "The chat template refuses them: check their roles and order, or set task.chat_template.",
    Reason.ANSWERS_NOT_FOUND: "Set task.chat_template to one that marks the answers with {% generation %}.",
    Reason.REDACTED_LABEL: "These labels look like personal data. Take that kind out of clean.redact.",
    Reason.OVER_MAX_LENGTH: "Raise tokenizer.max_length.",
    Reason.UNKNOWN_LABEL: "Add the labels to task.labels, task.rename or task.unlabelled.",
}


def explained(counts: Mapping[str, int]) -> str:
    """Why no row is left, and what to do about it."""
    reasons = sorted(counts, key=lambda reason: -counts[reason])
    advice = next((ADVICE[reason] for reason in reasons if reason in ADVICE), "Check the spec against the files.")
    return f"{', '.join(f'{counts[reason]:,} {reason}' for reason in reasons) or 'there are no records'}. {advice}"
