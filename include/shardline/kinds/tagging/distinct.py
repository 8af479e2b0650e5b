"""Dictionary encoding for words and tags, which are short and repeat often."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.jit import GOLDEN, Array, at, first_bytes, kernel, load8, put, scratch, shift_right, text_buffers, times

_SLOT_BITS = 15
_LONGEST = 15
"""So many bytes and their count make two integers."""


@kernel
def _skip_recent(u64: Array, offsets: Array, recent: Array, kept: Array, places: Array) -> int:
    """Keeps the texts that `recent` does not recall, and gives every text its place among those."""
    count = 0
    for item in range(len(places)):
        start = at(offsets, item)
        size = at(offsets, item + 1) - start
        low = first_bytes(load8(u64, start), size)
        high = first_bytes(load8(u64, start + 8), size - 8) | min(size, _LONGEST) + 1 << 56
        slot = 3 * shift_right(times(times(high, GOLDEN) ^ low, GOLDEN), 64 - _SLOT_BITS)
        if size <= _LONGEST and at(recent, slot) == low and at(recent, slot + 1) == high:
            put(places, item, at(recent, slot + 2))
            continue
        if size <= _LONGEST:
            recent[slot], recent[slot + 1], recent[slot + 2] = low, high, count
        kept[count], places[item] = item, count
        count += 1
    return count


def dictionary_encoded(texts: pa.Array) -> pa.DictionaryArray:
    """What Arrow's method gives for texts of which none is null. That sees only those that were not met lately."""
    text, offsets = text_buffers(texts)
    kept, places = scratch(len(texts), np.int32), scratch(len(texts), np.int32)
    count = _skip_recent(text.view(np.int64), offsets, np.zeros(3 << _SLOT_BITS, np.int64), kept, places)
    spellings = texts.take(kept[:count]).dictionary_encode()
    codes = pc.take(spellings.indices, places, boundscheck=False)
    return pa.DictionaryArray.from_arrays(codes, spellings.dictionary, safe=False)
