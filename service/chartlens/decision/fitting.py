"""What each decider needs, fitted to one sheet. Nothing here is held out."""

from itertools import groupby

import numpy as np
from sklearn.linear_model import LogisticRegression

from chartlens.policy.schema import PLAIN
from chartlens.policy.validation import Readout

from . import readout
from .altas import model_linearity
from .rule import Rule
from .sheet import Sheet
from .trajectory import Floats

DEPTHS = (0.5, 0.6, 0.7, 0.8, 0.9)  # of the layers that a readout can take
PENALTIES = (0.1, 0.3, 1.0, 3.0)  # as multiples of a state's mean squared size


def fitted(sheet: Sheet, r2: float | None = None) -> Rule:
    """With every correction's parameters, for `correct`."""
    policy = sheet.policy
    return Rule(
        "greedy",
        True,
        policy.tgs,
        fit_centre(sheet) if policy.tgs.centred else (),
        fit_bias(sheet),
        fit_readout(sheet),
        altas=policy.altas,
        r2=r2,
    )


def fit_centre(sheet: Sheet) -> tuple[float, ...]:
    """Each layer's mean margin; it uses no labels. The last layer stays the model's own."""
    if not sheet.tokens.two_sided:
        return ()
    rows = sheet.variants == PLAIN
    margins = sheet.tokens.margin(sheet.logits[rows])
    weights = sheet.weights[sheet.owner[rows]]
    return (*np.average(margins, axis=0, weights=weights)[:-1].tolist(), 0.0)


def fit_linearity(sheet: Sheet) -> float | None:
    return model_linearity(sheet.scores("r2")[sheet.variants == PLAIN])


def fit_bias(sheet: Sheet) -> float:
    """The shift that puts a margin of zero where a logistic fit puts even odds."""
    present = np.isin(sheet.labels, sheet.policy.positive_labels)
    if present.all() or not present.any():
        return 0.0
    scores = sheet.tokens.margin(sheet.final[sheet.deciding(sheet.final)])
    model = LogisticRegression(C=100).fit(scores[:, None], present, sheet.weights)
    slope = float(model.coef_[0, 0])
    intercept = float(model.intercept_[0])
    return intercept / slope if slope > 0 else 0.0


def fit_readout(sheet: Sheet) -> Readout | None:
    """Ridge regression from one layer's states to the labels. The layer and the penalty are those
    with the least error when each patient in turn is left out. None without states."""
    own = [sheet.trajectories[row].states for row in sheet.deciding(sheet.final)]
    states = [layers for layers in own if layers is not None]
    if not states:
        return None
    targets = 1.0 * (sheet.labels[:, None] == sheet.tokens.options)
    fits = [
        (error, layer, weights, intercepts)
        for layer in sorted({round(depth * len(states[0])) - 1 for depth in DEPTHS})
        for error, weights, intercepts in [
            _ridge(np.array([s[layer] for s in states]), targets, sheet)
        ]
    ]
    return readout.packed(*min(fits, key=lambda fit: fit[0])[1:])


def _ridge(states: Floats, targets: Floats, sheet: Sheet) -> tuple[float, Floats, Floats]:
    """In the dual form, one decomposition gives every penalty and every left-out patient, which
    scikit-learn's RidgeCV offers only for single rows."""
    mean, prior = (np.average(x, axis=0, weights=sheet.weights) for x in (states, targets))
    scale = np.maximum(states.std(axis=0), 1e-6) * np.sqrt(states.shape[1])
    root = np.sqrt(sheet.weights)[:, None]
    rows, wanted = root * (states - mean) / scale, root * (targets - prior)
    # Without a constant of its own, a centred fit would tell a left-out row from the others' sum.
    values, vectors = np.linalg.eigh(rows @ rows.T + root @ root.T)
    patients = [np.flatnonzero(sheet.patients == at) for at in range(sheet.patients.max() + 1)]
    by_size = [np.array(list(same)) for _, same in groupby(sorted(patients, key=len), len)]
    tried = []
    for penalty in PENALTIES:
        inverse = (vectors / (values + penalty)) @ vectors.T
        duals = inverse @ wanted
        left_out = (
            np.linalg.solve(inverse[own[..., None], own[:, None]], duals[own]) for own in by_size
        )
        tried.append((sum(float((errors**2).sum()) for errors in left_out), duals))
    error, duals = min(tried, key=lambda one: one[0])
    weights = duals.T @ rows / scale
    return error, weights, prior - weights @ mean
