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
    SEVERAL_LABELS = "several_labels"
    REDACTED_LABEL = "redacted_label"
    NOT_A_NUMBER = "not_a_number"
    NOT_A_LIST = "not_a_list"
    WRONG_TAG_COUNT = "wrong_tag_count"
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
    NO_SHARED_PROMPT = "no_shared_prompt"
    NO_VERDICT = "no_verdict"
    MISSING_GROUP = "missing_group"
    BAD_DATE = "bad_date"
    MISSING_KEY = "missing_key"
    BAD_ORDER = "bad_order"

    REPEATED_HEADER = "repeated_header"
    BLANK_LINE = "blank_line"
    ABOVE_HEADER = "above_header"
    UNLABELLED = "unlabelled"
    DO_NOT_TRAIN = "do_not_train"
    IDENTICAL_ANSWERS = "identical_answers"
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
    SUPERSEDED = "superseded"
    DELETED = "deleted"
    TOMBSTONE = "tombstone"
    AWAITING_LABEL = "awaiting_label"
    ERASED = "erased"

    FEW_WORDS = "gopher_few_words"
    MANY_WORDS = "gopher_many_words"
    WORD_LENGTH = "gopher_word_length"
    HASHES = "gopher_hashes"
    ELLIPSES = "gopher_ellipses"
    BULLET_LINES = "gopher_bullet_lines"
    ELLIPSIS_LINES = "gopher_ellipsis_lines"
    FEW_ALPHABETIC = "gopher_few_alphabetic"
    FEW_STOP_WORDS = "gopher_few_stop_words"
    REPEATED_PARAGRAPHS = "gopher_repeated_paragraphs"
    REPEATED_PARAGRAPH_CHARS = "gopher_repeated_paragraph_chars"
    REPEATED_LINES = "gopher_repeated_lines"
    REPEATED_LINE_CHARS = "gopher_repeated_line_chars"
    TOP_2GRAM = "gopher_top_2gram"
    TOP_3GRAM = "gopher_top_3gram"
    TOP_4GRAM = "gopher_top_4gram"
    REPEATED_5GRAMS = "gopher_repeated_5grams"
    REPEATED_6GRAMS = "gopher_repeated_6grams"
    REPEATED_7GRAMS = "gopher_repeated_7grams"
    REPEATED_8GRAMS = "gopher_repeated_8grams"
    REPEATED_9GRAMS = "gopher_repeated_9grams"
    REPEATED_10GRAMS = "gopher_repeated_10grams"
    LINE_PUNCTUATION = "fineweb_line_punctuation"
    SHORT_LINES = "fineweb_short_lines"
    LINE_REPEATS = "fineweb_line_repeats"


_LEFT_OUT = {
    Reason.MESSAGE_LEFT_OUT: "a message",
    Reason.SYSTEM_LEFT_OUT: "the system prompt",
    Reason.TOOLS_LEFT_OUT: "the definitions of the tools",
    Reason.CALL_LEFT_OUT: "a tool call",
    Reason.RESULT_LEFT_OUT: "a tool's result",
    Reason.REASONING_LEFT_OUT: "the reasoning of the last answer",
    Reason.INDENT_LEFT_OUT: "the indentation of an answer's first line",
}

TEMPLATE_FAULTS = {
    Reason.TEMPLATE_ERROR: "The chat template refuses it.",
    Reason.ANSWERS_NOT_FOUND: "Its answers cannot be found in what the chat template makes of it.",
    Reason.NO_STOP_TOKEN: "The chat template ends its answer with no token.",
    **{reason: f"The chat template leaves out {what}." for reason, what in _LEFT_OUT.items()},
}
"""The faults that show only once a row meets the chat template, and what each means."""

FAULTS = TEMPLATE_FAULTS | {
    Reason.MALFORMED: "It is not a valid JSON object.",
    Reason.WRONG_FIELD_COUNT: "It has more or fewer fields than its header.",
    Reason.BROKEN_QUOTE: "It has a quote that is not closed where it should be.",
    Reason.BAD_UNICODE: "It has half of a surrogate pair.",
    Reason.TOO_DEEP: "It is nested too deeply.",
    Reason.REPEATED_KEY: "It gives a wanted key twice.",
    Reason.WRONG_TYPE: "It has a list or an object where one value is expected.",
    Reason.MISSING_TEXT: "It has no text.",
    Reason.EMPTY_TEXT: "Its text is empty, once cleaned.",
    Reason.MISSING_LABEL: "It has no label.",
    Reason.UNKNOWN_LABEL: "Its label is not among task.labels.",
    Reason.SEVERAL_LABELS: "It has several labels where one is expected, or its annotators disagree.",
    Reason.REDACTED_LABEL: "Its label was changed by clean.redact.",
    Reason.NOT_A_NUMBER: "Its label is not a finite number.",
    Reason.NOT_A_LIST: "Its words or its tags are not a list of strings or numbers.",
    Reason.WRONG_TAG_COUNT: "It has more or fewer tags than words.",
    Reason.BAD_MESSAGES: "Its messages or tools cannot be read.",
    Reason.NO_ANSWER: "It has no answer to train on.",
    Reason.NO_SHARED_PROMPT: "Its answers do not follow one and the same prompt.",
    Reason.NO_VERDICT: "Its label is neither true nor false.",
    Reason.MISSING_GROUP: "It has no value for split.group_by.",
    Reason.BAD_DATE: "Its split.date_column does not start with a date.",
    Reason.MISSING_KEY: "It has no value for source.key.",
    Reason.BAD_ORDER: "Its source.order_by is neither a number nor an ISO 8601 instant.",
}
"""The reasons that mean something is wrong with the input, as opposed to a repeat or a filter that the spec chose."""

TOP_RUNS = {size: Reason[f"TOP_{size}GRAM"] for size in range(2, 5)}
REPEATED_RUNS = {size: Reason[f"REPEATED_{size}GRAMS"] for size in range(5, 11)}
LOW_QUALITY = {
    Reason.FEW_WORDS: "It has under 50 words",
    Reason.MANY_WORDS: "It has over 100,000 words",
    Reason.WORD_LENGTH: "Its words are too short or too long on average",
    Reason.HASHES: "It has over one # for every ten words",
    Reason.ELLIPSES: "It has over one ellipsis for every ten words",
    Reason.BULLET_LINES: "Over 90% of its lines start with a bullet",
    Reason.ELLIPSIS_LINES: "Over 30% of its lines end with an ellipsis",
    Reason.FEW_ALPHABETIC: "Under 80% of its words have a letter",
    Reason.FEW_STOP_WORDS: "It has under two of: the, be, to, of, and, that, have, with",
    Reason.REPEATED_PARAGRAPHS: "Over 30% of its paragraphs are repeats",
    Reason.REPEATED_PARAGRAPH_CHARS: "Over 20% of its characters are in repeated paragraphs",
    Reason.REPEATED_LINES: "Over 30% of its lines are repeats",
    Reason.REPEATED_LINE_CHARS: "Over 20% of its characters are in repeated lines",
    **{reason: f"Its commonest run of {size} words is too much of it" for size, reason in TOP_RUNS.items()},
    **{reason: f"Too much of it is in repeated runs of {size} words" for size, reason in REPEATED_RUNS.items()},
    Reason.LINE_PUNCTUATION: "At most 12% of its lines end as a sentence does",
    Reason.SHORT_LINES: "At least 67% of its lines have 30 characters or fewer",
    Reason.LINE_REPEATS: "At least 1% of its characters are in repeated lines",
}

MEANINGS = FAULTS | {
    Reason.REPEATED_HEADER: "It is a header or a rule inside the file.",
    Reason.BLANK_LINE: "It is blank.",
    Reason.ABOVE_HEADER: "It stands above the file's header.",
    Reason.UNLABELLED: "Its label is one of task.unlabelled.",
    Reason.DO_NOT_TRAIN: "It is marked as not to be trained on.",
    Reason.IDENTICAL_ANSWERS: "Its chosen and rejected answers are the same, as text or as tokens.",
    Reason.TOO_SHORT: "It is below clean.min_chars or clean.min_words.",
    Reason.TOO_LONG: "It is above clean.max_chars or clean.max_words.",
    Reason.OVER_MAX_LENGTH: "It has more tokens than tokenizer.max_length.",
    Reason.SPECIAL_TOKEN: "It spells a special token that is not in tokenizer.parse_special_tokens.",
    Reason.NO_KEEP_MATCH: "It does not match clean.keep_pattern.",
    Reason.DROP_MATCH: "It matches clean.drop_pattern.",
    Reason.LANGUAGE: "Its language is not among clean.languages.",
    **{reason: f"{what} (clean.quality)." for reason, what in LOW_QUALITY.items()},
    Reason.FILTER_HOOK: "A filter of clean.hooks dropped it.",
    Reason.DUPLICATE: "Another record has the same text.",
    Reason.LABEL_CONFLICT: "Another record has its text with another label or preference: clean.on_conflict decided.",
    Reason.LEAK: "Its text, its key or its group is, or was, in another split.",
    Reason.NEAR_COPY: "It is nearly the same as a row of another split.",
    Reason.NEAR_DUPLICATE: "It is nearly the same as an earlier row, and clean.dedupe is near.",
    Reason.CONTAMINATED: "It overlaps the files of split.decontaminate.",
    Reason.SUPERSEDED: "A later record has the same key.",
    Reason.DELETED: "A later record deletes its key.",
    Reason.TOMBSTONE: "It matches source.deleted_when, and so deletes its key.",
    Reason.AWAITING_LABEL: "source.label_files has no label for its key.",
    Reason.ERASED: "It has a value that clean.erase lists.",
}

ADVICE: dict[str, str] = {
    **{reason: f"{MEANINGS[reason]} Set task.chat_template to one that renders it." for reason in _LEFT_OUT},
    **dict.fromkeys(LOW_QUALITY, "The rules of clean.quality are for documents of prose. Take it out for others."),
    Reason.NO_STOP_TOKEN: "The chat template ends an answer with no token. Set task.chat_template to one that has it.",
    Reason.SPECIAL_TOKEN: "If messages mean the tokens that they spell, list those in tokenizer.parse_special_tokens.",
    Reason.DO_NOT_TRAIN: "They are marked as not to be trained on.",
    Reason.BROKEN_QUOTE: "If a backslash escapes quotes, set source.escape. If they are text, set source.quote: none.",
    Reason.WRONG_FIELD_COUNT: "If the header lacks a column's name, list all of them in source.columns.",
    Reason.NOT_A_LIST: 'task.tokens and task.tags must name columns of lists, such as ["in", "Oslo"].',
    Reason.WRONG_TAG_COUNT: "Check that task.tags names a column with one tag for each of task.tokens.",
    Reason.BAD_MESSAGES: "Each message needs a known role, and text for its content.",
    Reason.TEMPLATE_ERROR: "The chat template refuses them: check their roles and order, or set task.chat_template.",
    Reason.ANSWERS_NOT_FOUND: "Set task.chat_template to one that marks the answers with {% generation %}.",
    Reason.REDACTED_LABEL: "These labels look like personal data. Take that kind out of clean.redact.",
    Reason.NOT_A_NUMBER: "Check task.label. Take off a % or other unit in clean.hooks.map, scaling it as you mean it.",
    Reason.SEVERAL_LABELS: "Set task.multi_label, or list the cell in task.labels if it is the name of one class.",
    Reason.OVER_MAX_LENGTH: "Raise tokenizer.max_length.",
    Reason.MISSING_LABEL: 'If records may have no label yet, add "" to task.unlabelled.',
    Reason.NO_SHARED_PROMPT: "Name the column of the prompt in task.prompt.",
    Reason.NO_VERDICT: "task.label takes true or false, 1 or 0, yes or no. Turn other values into those by a map hook.",
    Reason.MISSING_KEY: "Check source.key.",
    Reason.BAD_ORDER: "source.order_by takes numbers, and instants such as 2026-03-01T09:30:00Z.",
    Reason.AWAITING_LABEL: "Build once labels have come. If they have, check how source.label_files spells keys.",
    Reason.UNKNOWN_LABEL: "Add the labels to task.labels or, in classification, to task.rename or task.unlabelled.",
}


def explained(counts: Mapping[str, int]) -> str:
    """Why no row is left, and what to do about it."""
    reasons = sorted(counts, key=lambda reason: -counts[reason])
    advice = next((ADVICE[reason] for reason in reasons if reason in ADVICE), "Check the spec against the files.")
    return f"{', '.join(f'{counts[reason]:,} {reason}' for reason in reasons) or 'there are no records'}. {advice}"
