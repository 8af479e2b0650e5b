"""Random texts, and random damage to files."""

from tests.support.project import WORDS
from tests.tokenization.held_to_reference import AWKWARD

# ASCII, Latin and its marks, other alphabets, punctuation, kana and Han, Hangul, compatibility forms, emoji, the rest.
_BLOCKS = [
    (0, 0x80),
    (0x80, 0x370),
    (0x370, 0x2000),
    (0x2000, 0x2200),
    (0x3000, 0x5000),
    (0xA000, 0xD800),
    (0xF900, 0x10000),
    (0x1D000, 0x1FB00),
    (0x10000, 0x110000),
]


def size(rng, most):
    """From 0 to `most`: mostly small, and often beside a power of two, where words, chunks and buffers end."""
    if rng.random() < 0.2:
        return min(most, max(0, (1 << rng.randrange(most.bit_length())) + rng.randint(-2, 2)))
    return int((most + 2) ** rng.random()) - 1


def character(rng):
    return chr(rng.randrange(*rng.choice(_BLOCKS)))


def text(rng, most_parts=40, extra=AWKWARD, longest_run=40):
    def run():
        unit = rng.choice([character(rng), rng.choice(extra), rng.choice(WORDS)])
        return unit * (size(rng, longest_run) // len(unit))

    makers = [
        lambda: rng.choice(AWKWARD),
        lambda: rng.choice(extra),
        lambda: character(rng),
        lambda: f" {rng.choice(WORDS)}",
        lambda: "".join(rng.choices("abeistAZ@[`{19 ", k=size(rng, 40))),
        lambda: "".join(rng.choices("abeinst", k=size(rng, longest_run))),
        run,
    ]
    # Each text has a mix of its own, since one rare character can keep a whole text off a fast path.
    weights = [rng.random() ** 4 for _ in makers]
    return "".join(make() for make in rng.choices(makers, weights, k=size(rng, most_parts)))


def texts(rng, most_rows=20, extra=AWKWARD):
    """At least one. Now and then one has very long words."""
    rows = [text(rng, extra=extra) for _ in range(1 + size(rng, most_rows))]
    if rng.random() < 0.1:
        rows[rng.randrange(len(rows))] = text(rng, 5, extra, longest_run=20_000)
    return rows


def mutated(rng, data, marks):
    """`marks` are bytes that mean something in the file's format."""
    data = bytearray(data)
    for _ in range(1 + size(rng, 6)):
        start, other = rng.randint(0, len(data)), rng.randint(0, len(data))
        stop = start + size(rng, 20)
        match rng.randrange(10):
            case 0:
                del data[start:stop]
            case 1:
                data[other:other] = data[start:stop] * (1 + size(rng, 20))
            case 2:
                data[start:] = rng.choice([b"", *marks])
            case 3:
                data[start : start + 1] = rng.randbytes(1)
            case 4:
                data[start:start] = rng.choice(marks) * size(rng, 300)
            case _:
                data[start : start + rng.randrange(2)] = rng.choice(marks)
    return bytes(data)
