"""A list of words, and a list of their tags."""

import re
from typing import Any, override

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shardline.catalog.manifest import TokenizerFacts
from shardline.cleaning.rules import Rules
from shardline.cleaning.sieve import Sieve
from shardline.fingerprints.word_labels import word_label_fingerprints
from shardline.formats import Column, ColumnType
from shardline.formats.lists import as_json, bounds_of, with_items
from shardline.kinds.base import REASON, EncodeContext, Kind
from shardline.kinds.labelled import REDACTED
from shardline.kinds.tagging.cells import lists_in, sentences_of
from shardline.kinds.tagging.distinct import dictionary_encoded
from shardline.kinds.tagging.pieces import tagged_pieces
from shardline.kinds.tagging.redaction import redacted_words
from shardline.labels.classes import LabelNames, fold_label
from shardline.reasons import Reason
from shardline.spec import Spec
from shardline.spec.tasks.tagged import TokenClassification
from shardline.storage.arrow_files import whole
from shardline.tokenization.reference import Framing

_SENTENCE, _WORD_COUNT, _NAMED_TAGS = "__sentence__", "__word_count__", "__tags__"
_NO_TAG = ("", "-1", "-100")
"""The numbers are what hidden test sets and masked words have."""


class TokenClassificationKind(Kind):
    """The words are stored as JSON, so that a sentence is a repeat in whatever style its list was written."""

    def __init__(self, spec: Spec, task: TokenClassification) -> None:
        super().__init__(spec)
        self._words, self._tags = task.tokens, task.tags
        self.task_columns = [Column(task.tokens, ColumnType.ANYTHING), Column(task.tags, ColumnType.ANYTHING)]
        self.dedupe_columns = [task.tokens]
        self.split_columns = self.text_columns = [_SENTENCE]
        self._labels = [label.strip() for label in task.labels or ()]
        self._declared = LabelNames(self._labels)
        # If the names are numbers themselves, no other number is a position among them.
        numbered = () if any(map(str.isdecimal, self._labels)) else self._labels
        self._by_position = {str(position): label for position, label in enumerate(numbered)}

    @override
    def parse(self, sieve: Sieve) -> None:
        self._put_words(sieve, self._lists(sieve, self._words, Reason.MISSING_TEXT))

    @override
    def evaluation_texts(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        return pc.coalesce(sentences_of(lists_in(cells.combine_chunks())), cells)

    @override
    def texts_of(self, rows: pa.Table) -> pa.Table:
        return pa.table({_SENTENCE: sentences_of(lists_in(whole(rows[self._words])))})

    @override
    def clean(self, sieve: Sieve, rules: Rules) -> None:
        if rules.changes_text or self.spec.clean.hooks.filter:  # hooks and redaction get JSON
            sieve.replace(self._tags, as_json(self._lists(sieve, self._tags, Reason.MISSING_LABEL)))
        if rules.changes_text:
            self._rewrite(sieve, rules)
        rules.judge(sieve, [_SENTENCE])
        self._read_tags(sieve)

    def _lists(self, sieve: Sieve, name: str, if_missing: Reason) -> pa.LargeListArray:
        lists = lists_in(cells := sieve.column(name))
        if lists.null_count:
            sieve.set_aside(pc.equal(pc.utf8_trim_whitespace(cells), "").fill_null(True), if_missing)
            sieve.set_aside(lists.is_null(), Reason.NOT_A_LIST)
        return lists

    def _put_words(self, sieve: Sieve, words: pa.LargeListArray) -> None:
        sieve.replace(self._words, as_json(words))
        sieve.replace(_SENTENCE, sentences_of(words))
        sieve.frame[_WORD_COUNT] = np.diff(bounds_of(words))

    def _rewrite(self, sieve: Sieve, rules: Rules) -> None:
        """Rules change each word by itself, so that the tags still line up."""
        del sieve.frame[_SENTENCE], sieve.frame[_WORD_COUNT]
        rules.map(sieve)
        words = self._lists(sieve, self._words, Reason.MISSING_TEXT)
        words = with_items(words, rules.rewritten(sieve, words.flatten()))
        if kinds := self.spec.clean.redact:
            sieve.replace(self._words, sieve.counted("redact", as_json(words), as_json(redacted_words(words, kinds))))
            rules.redact(sieve)
            words = lists_in(sieve.column(self._words))
        self._put_words(sieve, words)

    def _read_tags(self, sieve: Sieve) -> None:
        tags = self._lists(sieve, self._tags, Reason.MISSING_LABEL)
        sizes, spellings = np.diff(bounds_of(tags)), dictionary_encoded(tags.flatten())
        sieve.set_aside(sizes == 0, Reason.MISSING_LABEL)
        sieve.set_aside(sizes != sieve.frame[_WORD_COUNT], Reason.WRONG_TAG_COUNT)
        outcomes = list(map(self._name_of, spellings.dictionary.to_pylist()))
        for reason in sorted({each for each in outcomes if isinstance(each, Reason)}):
            faulty = np.array([each is reason for each in outcomes])[spellings.indices]
            sieve.set_aside(np.bincount(np.repeat(np.arange(len(tags)), sizes)[faulty], minlength=len(tags)), reason)
        names = pa.array(map(str, outcomes), pa.large_string()).dictionary_encode().take(spellings.indices)
        sieve.frame[_NAMED_TAGS] = pd.arrays.ArrowExtensionArray(with_items(tags, names))

    def _name_of(self, spelling: str) -> str | Reason:
        """The tag that a spelling stands for, or why there is none."""
        if (position := self._declared.find(tag := spelling.strip())) is not None:
            return self._labels[position]
        if fold_label(tag) in _NO_TAG:
            return Reason.MISSING_LABEL
        if self.spec.clean.redact and re.search(REDACTED, tag):
            return Reason.REDACTED_LABEL
        return self._by_position.get(fold_label(tag), Reason.UNKNOWN_LABEL) if self._labels else tag

    @override
    def label_fingerprints(self, rows: pa.Table) -> dict[str, Any]:
        return word_label_fingerprints(whole(rows[_NAMED_TAGS]), str if self._labels else fold_label)

    @override
    def framing(self, tokenizer: TokenizerFacts, max_length: int) -> Framing:
        return Framing(add_special_tokens=False, parse_special_tokens=self._parsed_tokens)

    @override
    def encode(self, rows: pa.Table, context: EncodeContext) -> pa.Table:
        context.encoder.spelled.count_in(rows.select([self._words]))
        words, tags = (lists_in(whole(rows[name])) for name in (self._words, self._tags))
        spellings = dictionary_encoded(tags.flatten())
        ids = np.array([context.label_ids[self._name_of(each)] for each in spellings.dictionary.to_pylist()], np.int32)
        table = tagged_pieces(words, pc.take(ids, spellings.indices, boundscheck=False).to_numpy(), context.encoder)
        is_empty = pc.equal(pc.list_value_length(table["input_ids"]), context.tokenizer.specials["single"])
        return table.append_column(REASON, pc.if_else(is_empty, str(Reason.EMPTY_TEXT), None))
