"""Which answers to label: enough of the rare kinds, with weights that undo the imbalance."""

import random
from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import TypeVar

Key = TypeVar("Key", bound=Hashable)


def weighted_sample(strata: Mapping[Key, Hashable], size: int, seed: int) -> dict[Key, float]:
    """Each stratum gives as many as any other, or all that it has. A weight is the number of
    answers that a drawn one stands for. `size` must be at least the number of strata."""
    members = defaultdict[Hashable, list[Key]](list)
    for key, stratum in strata.items():
        members[stratum].append(key)
    drawn = dict[Key, float]()
    lot = random.Random(seed)
    for done, own in enumerate(sorted(members.values(), key=len)):
        count = min(len(own), (size - len(drawn)) // (len(members) - done))
        drawn |= dict.fromkeys(lot.sample(own, count), len(own) / count)
    return drawn
