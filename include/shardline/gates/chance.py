"""How far a steady feed strays by chance alone."""

import math
from collections import Counter

SIGMAS = 4.5
"""A steady feed strays this far less than once in a hundred years of nights."""
_SURPRISE = math.log(1e4)


def is_unlikely(share: float, expected: float, draws: float) -> bool:
    """Whether fewer than 1 in 10,000 sets of draws give a share so far off, by the Chernoff bound."""
    pairs = (share, expected), (1 - share, 1 - expected)
    return draws * sum(seen * math.log(seen / due) for seen, due in pairs if seen) > _SURPRISE


def distance_by_chance(new: Counter[str], old: Counter[str]) -> tuple[float, float]:
    """The mean and standard deviation of the total variation distance, were the same rows dealt out at random."""
    new_total, old_total = new.total(), old.total()
    share, mean, variance = new_total / (new_total + old_total), 0.0, 0.0
    for size, classes in Counter((new + old).values()).items():
        deviation = _mean_deviation(size, share)
        mean += classes * deviation
        variance += classes * (size * share * (1 - share) - deviation**2)
    scale = (1 / new_total + 1 / old_total) / 2
    return mean * scale, math.sqrt(max(variance, 0)) * scale


def _mean_deviation(draws: int, share: float) -> float:
    """Of a binomial count, by de Moivre's formula."""
    above = math.floor(draws * share) + 1
    ways = math.lgamma(draws + 1) - math.lgamma(above + 1) - math.lgamma(draws - above + 1)
    return 2 * above * math.exp(ways + above * math.log(share) + (draws - above + 1) * math.log1p(-share))
