"""Hashing, shingles, redaction, near copies and packing, each against plain Python or what must always hold."""

import re
import struct
from functools import cache
from itertools import accumulate, chain, pairwise

import numpy as np
import pyarrow as pa

from shardline.cleaning.redaction import redact, redact_text
from shardline.fingerprints.characters import KIND_SHIFT, LETTER, POINT_MASK, UNSPACED, folding
from shardline.fingerprints.contamination import EvaluationNgrams
from shardline.fingerprints.hashing import buffers_of, exact_hashes, folded_hashes
from shardline.fingerprints.schema import BANDS
from shardline.fingerprints.shingles import ngrams_of, signatures_of
from shardline.kinds.packing import continued, pack_end_to_end, pack_whole
from shardline.selection.fates import DUPLICATE, NEAR_COPY, NEAR_DUPLICATE, TEST
from shardline.selection.near_copies import BUCKET_ROWS, MOST_DIFFERENCES, Search, set_aside_near_copies
from shardline.spec.shard_schema import IGNORED
from tests.fuzz.inputs import size, text, texts

_WORD = (1 << 64) - 1
_FACTORS = 0x87C37B91114253D5, 0x4CF5AD432745937F
_CHUNK = 4096
PERSONAL = [
    *"@.:-+()/ \n\"\\[]{},_'٣\u2013\xa0",
    *["::", " - ", " / ", "0", "12", "555", "4111", "ffff", "192.0.2.1", "2001:db8::1"],
    *["jo@example.org", "4111 1111 1111 1111", "+44 20 7946 0000", "(202) 555-0100"],
]


def buffers(rows):
    """Of a column in two chunks, the second of them a slice."""
    column = pa.array(rows, pa.large_string())
    return buffers_of(pa.chunked_array([column[: len(rows) // 2], column[len(rows) // 2 :]]))


def murmur3(data, low, high):
    def rotated(value, bits):
        return (value << bits | value >> 64 - bits) & _WORD

    def mixed(value):
        for factor in (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53):
            value = (value ^ value >> 33) * factor & _WORD
        return value ^ value >> 33

    blocks = list(struct.iter_unpack("<QQ", data + bytes(16 - len(data) % 16)))
    for number, (first, second) in enumerate(blocks, 1):
        low ^= rotated(first * _FACTORS[0] & _WORD, 31) * _FACTORS[1] & _WORD
        if number < len(blocks):
            low = (rotated(low, 27) + high) * 5 + 0x52DCE729 & _WORD
        high ^= rotated(second * _FACTORS[1] & _WORD, 33) * _FACTORS[0] & _WORD
        if number < len(blocks):
            high = (rotated(high, 31) + low) * 5 + 0x38495AB5 & _WORD
    low, high = low ^ len(data), high ^ len(data)
    low, high = mixed(low + high & _WORD), mixed(low + 2 * high & _WORD)
    return low + high & _WORD, low + 2 * high & _WORD


@cache
def letters_of(character):
    table = folding()
    entries = table.folded[table.at[ord(character)] : table.at[ord(character) + 1]].tolist()
    return [(entry >> KIND_SHIFT, chr(entry & POINT_MASK)) for entry in entries]


def folded_bytes(row):
    folded = re.sub(" +", " ", "".join(letter for character in row for _, letter in letters_of(character))).lstrip(" ")
    return b"".join(each.encode() if each.isascii() else struct.pack("<I", ord(each) << 8 | 0x80) for each in folded)


def make_columns(rng):
    first = texts(rng)
    return ([first, [rng.choice([None, text(rng)]) for _ in first]][: rng.randint(1, 2)],)


def check_hashes(columns):
    """Their values decide splits, so they are held to the last bit."""
    exact, folded = (hashes(list(map(buffers, columns))).astype("u8") for hashes in (exact_hashes, folded_hashes))
    for number, row in enumerate(zip(*columns, strict=True)):
        as_given = as_folded = 0, 0
        for cell in row:
            as_given, data = murmur3((cell or "").encode(), *as_given), folded_bytes(cell or "")
            while len(data) >= _CHUNK:
                as_folded, data = murmur3(data[:_CHUNK], *as_folded), data[_CHUNK:]
            as_folded = murmur3(data, as_folded[0], as_folded[1] ^ 1)
        assert tuple(exact[number].tolist()) == as_given, ascii(row)
        assert folded[number] == as_folded[0], ascii(row)


def words_of(row):
    words, word, unspaced = [], "", ""
    for kind, letter in chain.from_iterable(map(letters_of, f"{row} ")):
        if kind == LETTER:
            word, unspaced = word + letter, "" if letter.isascii() else unspaced
        else:
            unspaced = (unspaced + letter)[-3:] if kind == UNSPACED else ""
            words += filter(None, [word, unspaced])
            word = ""
    return words


def ngrams_in(row, n):
    words = words_of(row)
    return [tuple(words[start : start + n]) for start in range(max(len(words) - n + 1, bool(words)))]


def make_overlapping(rng):
    evaluation, rows = texts(rng, 6), texts(rng, 6)
    rows += [text(rng, 3) + row[size(rng, 50) :].upper() for row in rng.choices(evaluation, k=3)]
    return evaluation, rows, 1 + size(rng, 13)


def check_shingles(evaluation, rows, n):
    grams, ends = ngrams_of(buffers(rows), n)
    expected = [ngrams_in(row, n) for row in rows]
    assert ends.tolist() == list(accumulate(map(len, expected)))
    hash_of, gram_of = {}, {}
    for gram, hashed in zip(chain.from_iterable(expected), grams.tolist(), strict=True):
        assert hash_of.setdefault(gram, hashed) == hashed, f"two hashes for {gram!a}"
        assert gram_of.setdefault(hashed, gram) == gram, f"one hash for {gram!a:.400} and {gram_of[hashed]!a:.400}"

    known = {gram for row in evaluation for gram in ngrams_in(row, n)}
    found = EvaluationNgrams([buffers(evaluation)], n).found_in([buffers(rows)])
    assert found.tolist() == [not known.isdisjoint(own) for own in expected]

    for row, signature in zip(rows, signatures_of([buffers(rows)]), strict=True):
        alike = f"... {row}!" if words_of(row) else row
        assert (signatures_of([buffers([alike])])[0] == signature).all(), ascii(row)


def make_personal(rng):
    return texts(rng, extra=PERSONAL), rng.sample(["email", "card", "ip", "phone"], rng.randint(1, 4))


def check_redaction(rows, kinds):
    """The cheap test for suspects misses no match, and a value that stands apart is always replaced."""
    planted = {"email": "jo@example.org", "card": "4111-1111-1111-1111", "ip": "192.0.2.1", "phone": "(202) 555-0100"}
    for row, redacted in zip(rows, redact(pa.array(rows, pa.large_string()), kinds).to_pylist(), strict=True):
        assert row.startswith(("[", "{")) or redacted == redact_text(row, kinds), ascii(row)
    for kind in kinds:
        assert f" see [{kind.upper()}] now " in redact_text(f"{rows[0]} see {planted[kind]} now {rows[-1]}", kinds)


def make_signatures(rng):
    generator, count = np.random.default_rng(rng.getrandbits(32)), size(rng, 150)
    templates = generator.integers(0, 16, (1 + size(rng, 30), BANDS, 8))
    nibbles = templates[generator.integers(0, len(templates), count)]
    changed = generator.random(nibbles.shape) < generator.random((count, 1, 1)) * rng.random() / 2
    nibbles[changed] = generator.integers(0, 16, changed.sum())
    fates, classes = generator.integers(0, DUPLICATE + 1, count, np.uint8), generator.integers(0, 2, count, np.int32)
    return nibbles, fates, classes, rng.random() < 0.8, rng.random() < 0.5, size(rng, 30)


def check_near_copies(nibbles, given, classes, across, within, exempt):
    """A row goes only for a near, earlier row that stays; and it does go, unless their buckets were full."""
    signatures, fates = (nibbles << np.arange(0, 32, 4)).sum(axis=2).astype(np.uint32), given.copy()
    set_aside_near_copies(Search(signatures, signatures.view(np.int64), fates, classes, across, within), exempt, 1)
    for row, fate in enumerate(fates):
        shared = (signatures[:row] == signatures[row]) & (fates[:row, None] <= TEST) & (given[row] <= TEST)
        near = shared.any(axis=1) & ((nibbles[:row] != nibbles[row]).sum(axis=(1, 2)) <= MOST_DIFFERENCES)
        same_split = given[:row] == given[row]
        causes = {
            NEAR_COPY: across and (near & ~same_split).any(),
            NEAR_DUPLICATE: within and row >= exempt and (near & same_split & (classes[:row] == classes[row])).any(),
        }
        if fate != given[row]:
            assert causes[fate], f"row {row} went for nothing"
        elif shared.sum(axis=0).max() <= BUCKET_ROWS:
            assert not any(causes.values()), f"row {row} stayed: {causes}"


def make_lengths(rng):
    max_length = 2 + size(rng, 300)
    least = rng.randint(1, max_length) if rng.random() < 0.5 else 1
    lengths = [rng.randint(least, max(least, size(rng, max_length))) for _ in range(1 + size(rng, 100))]
    return lengths, max_length, rng.getrandbits(16)


def check_packing(lengths, max_length, seed):
    """Every token is in one row, in order, and with its own example's other columns."""
    examples = [list(range(start, stop)) for start, stop in pairwise([0, *accumulate(lengths)])]
    ids, tokens = pa.array([[-1], *examples], pa.list_(pa.int32()))[1:], list(range(sum(lengths)))
    table = pa.table({"input_ids": ids, "labels": ids, "id": range(len(examples))})

    found = []
    for row in pack_whole(table, max_length, seed).to_pylist():
        own = [examples[number] for number in row["id"]]
        assert row["input_ids"] == list(chain(*own))
        assert row["labels"] == [label for example in own for label in [IGNORED, *example[1:]]]
        assert row["seq_lengths"] == list(map(len, own))
        assert len(row["input_ids"]) <= max_length
        found += row["id"]
    assert sorted(found) == list(range(len(examples)))

    shorter, owners = 2 + seed % max_length, np.repeat(range(len(lengths)), lengths)
    for pack in (pack_end_to_end, continued):
        rows = pack(table.drop_columns("labels"), shorter).to_pylist()
        assert [token for row in rows for token in row["input_ids"]] == tokens
        for row in rows:
            assert 0 < len(row["input_ids"]) <= shorter
            claimed = np.repeat(row["id"], row.get("seq_lengths", len(row["input_ids"])))
            assert claimed.tolist() == owners[row["input_ids"]].tolist(), f"{pack.__name__} at {shorter}: {row}"


TARGETS = {
    "hashing": (make_columns, check_hashes),
    "shingles": (make_overlapping, check_shingles),
    "redaction": (make_personal, check_redaction),
    "near_copies": (make_signatures, check_near_copies),
    "packing": (make_lengths, check_packing),
}
