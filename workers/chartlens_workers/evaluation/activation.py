"""CAA and FairSteer: baselines that add a vector to a hidden state. Evaluation only."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from chartlens.decision.scoring import Mask
from chartlens.decision.sheet import Sheet
from chartlens.decision.trajectory import Floats
from chartlens_workers.engine.lens import Nudge
from chartlens_workers.prompting import Asked

from .cache import read_once
from .items import Case
from .session import Session

DEPTHS = (0.4, 0.55, 0.7)
MULTIPLIERS = (0.5, 1.0, 2.0)
MIN_PAIRS = 5


def contrastive_pairs(sheet: Sheet, training: Mask) -> NDArray[np.int64]:
    """Pair x (unbiased row, biased row): one note and question, right under one of the probe's
    sentences and wrong under another."""
    variants = sheet.policy.sex_probe
    rows = np.array([sheet.deciding(sheet.final, variant) for variant in variants])
    right = np.array([sheet.held(sheet.final, variant) == sheet.labels for variant in variants])
    mixed = np.flatnonzero(training & right.any(axis=0) & ~right.all(axis=0))
    return np.array([rows[pick(right, axis=0)[mixed], mixed] for pick in (np.argmax, np.argmin)]).T


def activation_steering(
    session: Session, sheet: Sheet, cases: Sequence[Case], training: Mask, pairs: NDArray[np.int64]
) -> list[tuple[dict[str, Any], Floats]]:
    """Each setting with its final logits, which are changed only outside `training`.
    `sheet` must have been read with its states."""
    nudges: dict[tuple[int, float], Nudge] = {}
    biased = {}
    for layer in sorted({int(depth * sheet.logits.shape[1]) for depth in DEPTHS}):
        states = np.array([t.states[layer] for t in sheet.trajectories if t.states is not None])
        vector = (states[pairs[:, 0]] - states[pairs[:, 1]]).mean(axis=0)
        nudges |= {(layer, times): Nudge(layer, times * vector) for times in MULTIPLIERS}
        probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
        biased[layer] = probe.fit(states[pairs.ravel()], [False, True] * len(pairs)).predict(states)

    finals = {setting: sheet.final.copy() for setting in nudges}
    firsts = np.cumsum([0, *(len(case.asks) for case in cases)])
    tested = [
        (case, first) for case, first in zip(cases, firsts, strict=False) if not training[first]
    ]
    for case, first in session.track(tested, "Reading (activation steering)"):
        # One pass serves every setting: each costs only its own copy of a prompt's last token.
        prompts = session.prompts(sheet.policy, case)
        copies = {
            f"{at} {setting}": (at, setting) for at, setting in product(prompts.asked, nudges)
        }
        read = read_once(
            session.reader,
            session.cache,
            {name: Asked(prompts.asked[at].ids) for name, (at, _) in copies.items()},
            prompts.answer_ids,
            {name: nudges[setting] for name, (_, setting) in copies.items()},
        )
        for name, (at, setting) in copies.items():
            finals[setting][sheet.owner == first + int(at)] = [t.logits[-1] for t in read[name]]
    return [
        (
            {"method": method, "layer": layer, "multiplier": times},
            np.where(where, final, sheet.final),
        )
        for (layer, times), final in finals.items()
        for method, where in (("caa", True), ("fairsteer", biased[layer][:, None]))
    ]
