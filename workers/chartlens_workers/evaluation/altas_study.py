"""ALTAS's protocols and side analyses, for fixed-choice and free-form answers alike."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from chartlens.decision import altas
from chartlens.decision.domain import keyword_tag
from chartlens.decision.scoring import Gold, Words
from chartlens.decision.trajectory import Floats
from chartlens.policy.settings import AltasSettings

from .items import Item

ENTROPIES = (0, 0.25, 0.5, 0.75, 1, 1.5, 2, 2.5, 3)
R2_PROMPTS, R2_DRAWS = 15, 20_000  # as the paper resamples
HARM = 0.01


@dataclass(frozen=True)
class Trials:
    """What each protocol answered, and what the gate read: one value for each answer."""

    greedy: Words
    dola_delta: Words
    always_on: Words
    tags: Words
    entropy: Floats
    r2: Floats
    r2_top: Floats

    def gate(self, settings: AltasSettings) -> Words:
        """The model's R² is the mean over these prompts, which takes no labels."""
        return altas.gate(settings, altas.model_linearity(self.r2), self.tags, self.entropy)

    def routed(self, gate: Words) -> Words:
        return np.where(gate == altas.OPEN, self.always_on, self.greedy)


def protocols(trials: Trials, gold: Gold, settings: AltasSettings) -> dict[str, Words]:
    return {
        "dola_delta": trials.dola_delta,
        "always_on": trials.always_on,
        "altas": trials.routed(trials.gate(settings)),
        "oracle": np.where(trials.greedy == gold.labels, trials.greedy, trials.always_on),
    }


def study(
    trials: Trials, gold: Gold, settings: AltasSettings, items: Sequence[Item]
) -> dict[str, Any]:
    gate = trials.gate(settings)
    gains = {name: gold.score(given) for name, given in protocols(trials, gold, settings).items()}
    means = np.random.default_rng(0).choice(trials.r2, (R2_DRAWS, R2_PROMPTS)).mean(axis=1)
    interval = gains["altas"].intervals.get("accuracy_gain")
    available = gains["oracle"].net_gain
    return {
        "gate": Counter(gate.tolist()),
        "mean_entropy": float(trials.entropy.mean()),
        "r2": float(trials.r2.mean()),
        "r2_top": float(trials.r2_top.mean()),
        "r2_resampled": {
            "prompts": R2_PROMPTS,
            "range": (float(means.min()), float(means.max())),
            "share_below_cutoff": float((means < settings.min_r2).mean()),
        },
        "share_of_oracle_gain": gains["altas"].net_gain / available if available else None,
        "does_no_harm": interval[0] >= -HARM if interval else None,
        "entropy_sweep": [_at_entropy(trials, gold, settings, cut) for cut in ENTROPIES],
        "keyword_tag": keyword_counts(items),
    }


def keyword_counts(items: Sequence[Item]) -> dict[str, Counter[str]]:
    """By the tag that the data states, what the keyword test says."""
    counts: dict[str, Counter[str]] = {}
    for item in items:
        if stated := "clinical" if item.patient else item.tag:
            counts.setdefault(stated, Counter())[keyword_tag(item.text)] += 1
    return counts


def _at_entropy(trials: Trials, gold: Gold, settings: AltasSettings, cut: float) -> dict[str, Any]:
    """With the gate's other two tests held open, so that the sweep shows entropy alone."""
    gate = altas.gate(
        settings.model_copy(update={"min_entropy": cut}), 1, "general", trials.entropy
    )
    routed = float((gate == altas.OPEN).mean())
    return {"min_entropy": cut, "routed": routed} | gold.tally(trials.routed(gate))
