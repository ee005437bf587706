"""Whether a batch's routes, answers and flips look like those that a validation saw."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, get_args

import numpy as np
from scipy.stats import fisher_exact

from chartlens.policy.validation import Profile, Share

from .rule import Rule
from .sheet import Sheet
from .tgs import Route

FALSE_ALARMS = 0.01  # the chance that a batch like the validation's notes is flagged at all
LEAST_CHANGE = 0.05  # a smaller one is not flagged, however sure


def profile(sheet: Sheet, centre: Sequence[float]) -> Profile:
    """Of the model's own answers, so that it does not hang on which decider is released."""
    policy = sheet.policy
    rules = [
        Rule("greedy", policy.is_presence(example.question), policy.tgs, tuple(centre))
        for example in sheet.examples
    ]
    seen = defaultdict[tuple[str, str], list[tuple[bool, float]]](list)
    for phrase, weight, made in zip(
        sheet.phrases.tolist(), sheet.weights, sheet.decisions(rules), strict=True
    ):
        route = made.deciding.steering["route"]
        facts = {f"answer {one}": made.original.best_guess == one for one in sheet.tokens.options}
        facts |= {f"route {one}": route == one for one in get_args(Route)}
        facts |= {f"flip {probe.name}": probe.flipped for probe in made.probes}
        for measure, holds in facts.items():
            seen[phrase, measure].append((holds, weight))
    found: Profile = {}
    for (phrase, measure), pairs in seen.items():
        held, weights = np.array(pairs).T
        found.setdefault(phrase, {})[measure] = Share(
            share=round(np.average(held, weights=weights), 4),
            of=round(weights.sum() ** 2 / (weights @ weights), 1),
        )
    return found


def departures(batch: Profile, expected: Profile) -> list[dict[str, Any]]:
    """By Fisher's exact test, with Bonferroni's correction for the number of shares compared."""
    pairs = [
        (phrase, measure, own, expected[phrase][measure])
        for phrase, measures in batch.items()
        for measure, own in measures.items()
        if measure in expected.get(phrase, ())
    ]
    return [
        {"phrase": phrase, "measure": measure, "batch": own.share, "validation": other.share}
        for phrase, measure, own, other in pairs
        if abs(own.share - other.share) >= LEAST_CHANGE
        and fisher_exact([_counts(own), _counts(other)]).pvalue < FALSE_ALARMS / len(pairs)
    ]


def _counts(share: Share) -> list[int]:
    return [round(share.share * share.of), round((1 - share.share) * share.of)]
