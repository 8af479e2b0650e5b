"""How far a steady feed strays by chance alone."""

import math
from collections import Counter

SIGMAS = 4.5
"""Standard deviations. Gates are judged every night, so chance must very seldom reach it."""
_DEALS = 200
_SURPRISE = math.log(1e4)


def is_unlikely(share: float, expected: float, draws: float) -> bool:
    """Whether fewer than 1 in 10,000 sets of draws give a share so far off, by the Chernoff bound."""
    pairs = (share, expected), (1 - share, 1 - expected)
    return draws * sum(seen * math.log(seen / due) for seen, due in pairs if seen) > _SURPRISE


def distance_by_chance(new: Counter[str], old: Counter[str]) -> tuple[float, float]:
    """The mean and standard deviation of the total variation distance, were the same rows dealt out at random."""
    import numpy as np

    sizes, drawn, others = np.sort(list((new + old).values())), new.total(), old.total()
    rng = np.random.default_rng(0)
    deals = (rng.multivariate_hypergeometric(sizes, drawn) for _ in range(_DEALS))
    distances = np.array([np.abs(deal / drawn - (sizes - deal) / others).sum() / 2 for deal in deals])
    return float(distances.mean()), float(distances.std())
