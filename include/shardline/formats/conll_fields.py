"""Whether a file has a word a line, as CoNLL's do, and what its fields are."""

import codecs
import re
from collections import Counter
from itertools import chain, groupby, islice
from typing import NamedTuple

from shardline.errors import InputError
from shardline.formats.names import fold_name
from shardline.formats.records import ColumnType, ReadRequest
from shardline.formats.source_code import suffix_of
from shardline.formats.text_stream import TextStream

WORDS, TAGS = "tokens", "tags"
"""The columns that every such file has, beside those that name its fields."""
DOCUMENT_START = "-DOCSTART-"
_COMMENT = r"^#( id | new(doc|par)\b| .+ = )"
"""Unless words are numbered, `#` may be a word."""
BLANK = '(?:(?:[ \t\f\x1a]|\\x00|\xa0)*|""(?:\t"")+)'
"""A line between sentences, as editors and spreadsheets leave it."""
_GAP = rf"{DOCUMENT_START}|(?:{BLANK}|```\w*)$"
UNIVERSAL = ["id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"]
_BY_WIDTH = {2: [WORDS, "ner_tags"], 3: [WORDS, "pos_tags", TAGS], 4: [WORDS, "pos_tags", "chunk_tags", "ner_tags"]}
_SUFFIXES = re.compile(r"conll\w*|iob[12]?|bio|bioes|bmes")
WORD_NAMES = re.compile("tokens?|words?|forms?", re.IGNORECASE)
_TAG_NAMES = re.compile(r"\w*(tag|label)s?|ner|[ux]?pos", re.IGNORECASE)
_LIST = re.compile(r"""\[\s*(["'].*["']|\d+[, ].*\d)\s*\]""")
_THE_TAGS = re.compile("(tag|label)s?", re.IGNORECASE)
_JOINED_BOM = re.compile(rb"(?m)^\xef\xbb\xbf(?![ \t])")
_INSIDE_QUOTES = '(?:[^"]|"")*'
_TITLE_LINES = 5
_LEAST_LONE_WORDS = 20
_SAMPLE_BYTES = 1 << 16
_PLAINLY = 0.9
_FEW_TAGS = 30


class Fields(NamedTuple):
    names: list[str]
    tabbed: bool
    numbered: bool
    """The first field numbers the words of a sentence."""
    header: list[str] | None = None
    quoted: str | None = None
    """A pattern for the fields that a spreadsheet has put in quotes."""
    comment: str = _COMMENT

    @property
    def gap(self) -> str:
        """A pattern for the lines that end a sentence. Files that were joined have the header several times."""
        header = "[ \t]+".join(f'"?{re.escape(name)}"?' for name in self.header or ())
        return f"^(?:{_GAP}|{header}$)"

    @property
    def implied(self) -> dict[str, int]:
        """Where WORDS and TAGS are, if no field has their name."""
        words = next((at for at, name in enumerate(self.names) if WORD_NAMES.fullmatch(name)), 0)
        last = len(self.names) - 1 - (words == len(self.names) - 1)
        tags = next((at for at, name in enumerate(self.names) if _THE_TAGS.fullmatch(name)), last)
        return {WORDS: words, TAGS: self.names.index("upos") if "upos" in self.names else tags}


def with_plain_lines(text: bytes) -> bytes:
    """Lines end in LF, and do not start with the BOM of a file that was appended."""
    if b"\r" in text:  # Python's csv module on Windows ends lines with CR CR LF
        text = text.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return _JOINED_BOM.sub(b"", text) if codecs.BOM_UTF8 in text else text


def is_conll(stream: TextStream) -> bool:
    """By its suffix or its look, and only if the first column that is asked for may be a list of words."""
    request, suffix = stream.request, suffix_of(stream.name)
    first = next(iter(request.columns), None)
    if (first and first.type is not ColumnType.ANYTHING) or suffix in ("csv", "json", "jsonl", "ndjson"):
        return False
    if _SUFFIXES.fullmatch(suffix) or stream.head.startswith(DOCUMENT_START.encode()):
        return True
    if first and not (request.layout.columns or any(map(WORD_NAMES.fullmatch, request.names_of(first.name)))):
        return False
    sentences, _, _ = _sample(stream)
    lines = [line for sentence in sentences for line in sentence]
    if len(sentences) < 2 or len(lines) < 1.5 * len(sentences) or any(map(_LIST.search, map(" ".join, lines))):
        return False
    width, usual = _usual_lines(sentences)
    is_one_word = sum(" " not in line[0] for line in usual) >= _PLAINLY * len(lines)
    return width > 1 and is_one_word and (first is not None or len({line[-1] for line in usual}) <= len(usual) / 2)


def fields_of(stream: TextStream) -> Fields:
    request, (sentences, tabbed, quoted) = stream.request, _sample(stream)
    if not sentences:
        return Fields(request.layout.columns or UNIVERSAL, tabbed, numbered=True)
    width, lines = _usual_lines(sentences)
    _require_fields_and_sentences(request, width, sentences)
    header = next(filter(_is_header, islice(chain(*sentences), _TITLE_LINES)), None)
    has_header = header is not None
    starts_at_one = sum(bool(re.fullmatch(r"[01]([-.]\d+)?", sentence[0][0])) for sentence in sentences)
    has_numbers = width > 2 and all(line[0][:1].isdigit() for line in lines[has_header:20])
    numbered = has_numbers and starts_at_one + has_header >= _PLAINLY * len(sentences)
    names = request.layout.columns or header or _usual_names(width, numbered, lines)
    if names and names is header and len(names) == width - 1:  # pandas and R give their index no name
        names = ["id", *names]
    if not names:
        raise InputError(
            f"{request.uri} has a word a line, but which field is the word and which its tag cannot be told from "
            f"{' '.join(lines[0])[:100]!r}. Name each field in source.columns, as in [id, {WORDS}, {TAGS}, other]."
        )
    is_words = fold_name(names[0]) == fold_name(request.columns[0].name) if request.columns else False
    comment = _comment(lines[has_header:], tabbed)
    return Fields(names, tabbed, numbered and not is_words, header, quoted, comment)


def _comment(lines: list[list[str]], tabbed: bool) -> str:
    """`#` is no word if what follows it can be no field."""
    if tabbed:
        return rf"{_COMMENT}|^# [^\t]*$"
    return _COMMENT if any(line[1][0].islower() for line in lines if line[1:]) else f"{_COMMENT}|^# [a-z]"


def _is_header(line: list[str]) -> bool:
    return any(map(WORD_NAMES.fullmatch, line)) and any(map(_TAG_NAMES.fullmatch, line))


def _require_fields_and_sentences(request: ReadRequest, width: int, sentences: list[list[list[str]]]) -> None:
    if request.layout.columns:
        return
    if width == 1:
        raise InputError(
            f"{request.uri} has a word a line, but no tag beside it, as in {sentences[0][0][0][:100]!r}. "
            "Separate each word from its tag by a tab or a space."
        )
    if len(sentences) >= _LEAST_LONE_WORDS and all(len(sentence) == 1 for sentence in sentences):
        raise InputError(
            f"{request.uri} has a blank line after every word, so each would be a sentence. Keep blank lines only "
            f"between sentences. If each word is one, name the fields in source.columns, as in [{WORDS}, {TAGS}]."
        )


def _usual_names(width: int, numbered: bool, lines: list[list[str]]) -> list[str] | None:
    if numbered:
        return {3: ["id", WORDS, "ner_tags"], len(UNIVERSAL): UNIVERSAL}.get(width)
    firsts, lasts = (len({line[at] for line in lines}) for at in (0, -1))
    return None if lasts > max(2 * firsts, _FEW_TAGS) else _BY_WIDTH.get(width)  # the tag may come first


def _usual_lines(sentences: list[list[list[str]]]) -> tuple[int, list[list[str]]]:
    """The commonest number of fields, and the lines that have it."""
    lines = [line for sentence in sentences for line in sentence]
    ((width, _),) = Counter(map(len, lines)).most_common(1)
    return width, [line for line in lines if len(line) == width]


def _sample(stream: TextStream) -> tuple[list[list[list[str]]], bool, str | None]:
    """The fields of each line of the first sentences, whether tabs separate them, and which are in quotes."""
    text = with_plain_lines(stream.head[:_SAMPLE_BYTES]).decode(errors="ignore")
    text = text if len(stream.head) <= _SAMPLE_BYTES else text.rpartition("\n")[0]
    lines = (line.strip(" \t") for line in text.split("\n") if not line.startswith("#"))
    blocks = [list(block) for is_gap, block in groupby(lines, lambda line: bool(re.match(_GAP, line))) if not is_gap]
    tabbed = 2 * sum("\t" in line for block in blocks for line in block) > sum(map(len, blocks))
    sentences = [[re.split(" *\t *" if tabbed else "[ \t]+", line) for line in block] for block in blocks]
    quoted = _quoted({field for line in chain(*sentences) for field in line}) if tabbed else None
    for line in chain(*sentences) if quoted else ():
        line[:] = [field[1:-1].replace('""', '"') if re.match(quoted or "", field) else field for field in line]
    return sentences, tabbed, quoted


def _quoted(fields: set[str]) -> str | None:
    """Writers quote every field, or those with a quote and perhaps those with a comma. Other quotes are text."""
    bare = [field for field in fields if not re.fullmatch(f'"{_INSIDE_QUOTES}"', field)]
    if any('"' in field for field in bare):
        return None
    if all(field.isdecimal() for field in bare):
        return f'^"{_INSIDE_QUOTES}"$' if len(bare) < len(fields) else None
    cause = '""' if any("," in field for field in bare) else '(?:""|,)'
    return f'^"{_INSIDE_QUOTES}{cause}{_INSIDE_QUOTES}"$'
