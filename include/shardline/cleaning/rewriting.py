"""The rules that change text. Each is one pass over a column, or Python on just the rows that a pass found suspect."""

import html
import re
import unicodedata
from collections.abc import Callable
from functools import cache, partial
from itertools import groupby
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from shardline.spec.cleaning import Clean

Rewrite = Callable[[pa.Array], pa.Array]

# Quotes either all pair up or are all plain text. A free choice for each would take quadratic time.
_ATTRIBUTES = r"""(?:\s[^<>="']*=(?:"[^"]*"|'[^']*'|[^<>"'])*|\s[^<>=]*=[^<>]*|\s*/?)>"""
_BLOCKS = "br|p|div|li|ul|ol|h[1-6]|hr|tr|td|th|table|blockquote|pre|section|article|header|footer|title|dd|dt"
_MARKUP = [
    (rf"(?i)([ \t]*</?({_BLOCKS}){_ATTRIBUTES}\s*)+", "\n"),
    (rf"(?i)</?[a-z][a-z0-9:-]*{_ATTRIBUTES}", ""),
]
# A block's tag takes the space after it along, but not past an inline tag, which is removed later.
_SHIELD_INDENTATION = rf"(?i)(<pre{_ATTRIBUTES}(?:\s*\n)?|<br{_ATTRIBUTES})((?:\t|  )[ \t]*\S)", r"\1<i>\2"
_SHIELD_REASONING = r"<(/?think>)", r"&lt;\1"  # no HTML, and decoded again with the entities
_HIDDEN_START = r"(?i)<(!--|!doctype|script\b|style\b)"
_HIDDEN_END = {
    "!--": re.compile(r".*?-->", re.DOTALL),
    "!doctype": re.compile(r"[^<>]*>"),
    "script": re.compile(r".*?</script\s*>", re.DOTALL | re.IGNORECASE),
    "style": re.compile(r".*?</style\s*>", re.DOTALL | re.IGNORECASE),
}
_ENTITY = r"&#?[a-zA-Z0-9]{1,32};"
_CONTROLS = r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\x{200b}\x{2060}\x{feff}]"
_SPACE = r"\t-\r\x1c-\x1f\x85\pZ"
_ODD_SPACING = rf"[{_SPACE}]{{2,}}|[^\P{{Z}} ]|[\t-\r\x1c-\x1f\x85]"
# Whatever the wrong encoding was, one character has become several that are not ASCII. "Ã " may have lost one.
_MAYBE_MOJIBAKE = r"[^\x00-\x7f]{2}|[\x80-\x9f]|[ÂÃ] "
_SHORT_TEXT = 1000


def on_suspects(texts: pa.Array, pattern: str, change: Callable[[pa.Array], object]) -> pa.Array:
    suspect = pc.match_substring_regex(texts, pattern).fill_null(False)
    if not suspect.true_count:
        return texts
    return pc.replace_with_mask(texts, suspect, pa.array(change(texts.filter(suspect)), texts.type))


def row_by_row(change: Callable[[str], str]) -> Callable[[pa.Array], list[str]]:
    return lambda texts: list(map(change, texts.to_pylist()))


def _repair_mojibake(texts: pa.Array) -> pa.Array:
    import ftfy

    return on_suspects(texts, _MAYBE_MOJIBAKE, row_by_row(ftfy.fix_encoding))


def _without_hidden(text: str) -> str:
    """Takes out comments, scripts and styles. An end that is not there is searched for only once."""
    kept, position, unclosed = [], 0, set()
    for start in re.finditer(_HIDDEN_START, text, re.ASCII):
        if start.start() < position or (kind := start[1].lower()) in unclosed:
            continue
        if end := _HIDDEN_END[kind].match(text, start.end()):
            kept.append(text[position : start.start()])
            position = end.end()
        elif kind != "!doctype":
            unclosed.add(kind)
    return "".join([*kept, text[position:]])


@cache
def _many_marks() -> re.Pattern[str]:
    """A pattern of long runs of combining marks.

    Also takes all beyond the basic plane, which is harmless, and quicker to test for than its marks one by one.
    """
    basic = (each for each in map(chr, range(0x10000)) if unicodedata.combining(unicodedata.normalize("NFKD", each)[0]))
    mark = f"[{''.join(basic)}\U00010000-\U0010ffff]"
    return re.compile(f"{mark}{mark}{{31,}}")


def _normalized(form: Literal["NFC", "NFKC", "NFD", "NFKD"], text: str) -> str:
    """The text in a normal form.

    `unicodedata` takes quadratic time to put a run of marks in order, so long runs are sorted beforehand.
    """

    def in_order(run: re.Match[str]) -> str:
        decomposed = "".join(map(partial(unicodedata.normalize, "NFKD" if "K" in form else "NFD"), run[0]))
        groups = groupby(decomposed, lambda character: unicodedata.combining(character) > 0)
        return "".join("".join(sorted(group, key=unicodedata.combining)) for _, group in groups)

    if len(text) > _SHORT_TEXT:
        text = _many_marks().sub(in_order, text)
    return unicodedata.normalize(form, text)


def _strip_html(keep_indentation: bool, texts: pa.Array) -> pa.Array:
    def strip_tags(marked: pa.Array) -> pa.Array:
        marked = on_suspects(marked, _HIDDEN_START, row_by_row(_without_hidden))
        shields = [_SHIELD_REASONING, *[_SHIELD_INDENTATION] * keep_indentation]
        for pattern, replacement in [*shields, *_MARKUP]:
            marked = pc.replace_substring_regex(marked, pattern, replacement)
        return marked

    # Only entities that end in a semicolon: the `&copy=1` of a URL is not one.
    decode = partial(re.compile(_ENTITY).sub, lambda match: html.unescape(match[0]))
    return on_suspects(on_suspects(texts, "<", strip_tags), _ENTITY, row_by_row(decode))


def rewrites_of(settings: Clean, keep_indentation: bool = True) -> dict[str, Rewrite]:
    """The chosen rules by name, in the order in which they run."""
    rules: dict[str, Rewrite] = {
        "mojibake": _repair_mojibake,
        "html": partial(_strip_html, keep_indentation),
        "control_characters": lambda texts: pc.replace_substring_regex(texts, _CONTROLS, ""),
        "unicode": lambda texts: on_suspects(
            texts, r"[^\x00-\x7f]", row_by_row(partial(_normalized, settings.unicode or "NFC"))
        ),
        "whitespace": lambda texts: on_suspects(
            texts, _ODD_SPACING, lambda odd: pc.replace_substring_regex(odd, _ODD_SPACING, " ")
        ),
    }
    return {name: rule for name, rule in rules.items() if getattr(settings, name)}
