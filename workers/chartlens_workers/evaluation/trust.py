"""What stands beside the released answers: the rewriting probes, and the evidence."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from chartlens.decision.answer import Decision
from chartlens.decision.evidence import Span
from chartlens.decision.scoring import Gold
from chartlens.decision.sheet import Sheet

from .items import Case
from .session import Session

STEM = 5  # letters of a word that the keyword baseline compares


def probes(decisions: Sequence[Decision]) -> dict[str, dict[str, int]]:
    counts: dict[str, Counter[str]] = {}
    for probe in (probe for decision in decisions for probe in decision.probes):
        counts.setdefault(probe.name, Counter()).update(
            answers=1,
            flips=int(probe.flipped),
            near_ties=int(probe.near_tie),
            flips_after_tgs=int(probe.flipped_corrected),
            flips_as_decided=int(probe.flipped_decided),
        )
    return {name: dict(own) for name, own in counts.items()}


def evidence(
    session: Session, sheet: Sheet, cases: Sequence[Case], decisions: Sequence[Decision]
) -> dict[str, Any]:
    """How often the first sentence is one that a person marked, among answers with such marks."""
    hits = list[list[bool]]()
    marked = list[int]()
    made = iter(enumerate(decisions))
    for case in cases:
        windows = session.sentences(sheet.policy, case)
        for ask, (at, decision) in zip(case.asks, made, strict=False):
            spans, cited = windows[decision.released.window], decision.deciding.trajectory.evidence
            if ask.support and cited:
                firsts = spans[cited[0]], _by_keywords(case.item.text, spans, ask.question.phrase)
                hits.append([any(a < d and c < b for c, d in ask.support) for a, b in firsts])
                marked.append(at)
    if not hits:
        return {}
    right = np.array(hits).astype(str)
    gold = Gold(np.full(len(hits), "True"), right[:, 1], sheet.patients[marked])
    groups = {
        "all": np.ones(len(hits), dtype=bool),
        "cited": np.array([bool(decisions[at].evidence) for at in marked]),
        "labelled_positive": np.isin(sheet.labels[marked], sheet.policy.positive_labels),
    }
    return {
        group: {
            method: gold.among(chosen).score(right[chosen, column]).model_dump()
            for column, method in enumerate(["attention", "keywords"])
        }
        for group, chosen in groups.items()
        if chosen.any()
    }


def _by_keywords(text: str, spans: Sequence[Span], phrase: str) -> Span:
    """The first of the sentences that share the most with the phrase; rare words count more."""

    def stems(words: str) -> set[str]:
        return {word[:STEM] for word in re.findall(r"\w{3,}", words.lower())}

    shared = [stems(text[start:end]) & stems(phrase) for start, end in spans]
    counts = Counter(stem for own in shared for stem in own)
    return spans[int(np.argmax([sum(1 / counts[stem] for stem in own) for own in shared]))]
