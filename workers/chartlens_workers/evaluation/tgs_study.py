"""The TGS paper's analyses, from trajectories alone."""

from itertools import product
from typing import Any, get_args

import numpy as np

from chartlens.decision.fitting import fit_centre
from chartlens.decision.scoring import MIN_PATIENTS, Gold, Mask
from chartlens.decision.sheet import NON_ANSWER, Sheet, inconsistency
from chartlens.decision.tgs import Route, Shape, Steering, steered
from chartlens.decision.trajectory import Floats
from chartlens.messages import Fields
from chartlens.policy.schema import PLAIN

ALPHAS = (0.1, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0)
TAUS = (0.25, 0.5, 0.75, 1.0)
SPLITS, TRAINING = 200, 0.3


def training_patients(count: int, seed: int) -> Mask:
    return np.asarray(np.random.default_rng(seed).permutation(count) < round(TRAINING * count))


class Lens:
    """TGS on one sheet: as published, or centred on the sheet's own margins."""

    def __init__(self, sheet: Sheet, gold: Gold, centred: bool) -> None:
        self._sheet, self._gold = sheet, gold
        self._centre = fit_centre(sheet) if centred else ()
        self.steering, self.final = self._steered()

    @property
    def unrouted(self) -> Floats:
        """The control that steers every prompt towards its early margin."""
        sheet = self._sheet
        return sheet.tokens.shift(sheet.final, sheet.policy.tgs.alpha * self.steering.early)

    def study(self) -> Fields:
        sheet = self._sheet
        grid = {
            (alpha, tau): sheet.held(self._steered(alpha=alpha, tau=tau)[1])
            for alpha, tau in product(ALPHAS, TAUS)
        }
        layers = self.steering.steering_layer[sheet.deciding(self.final)]
        return {
            "routes": self._routes(),
            "shapes": self._shapes(),
            "grid": [{"alpha": a, "tau": t} | self._gold.tally(z) for (a, t), z in grid.items()],
            "held_out": self._held_out(grid),
            "steering_layers": np.quantile(layers, [0, 0.5, 1], method="lower").tolist(),
            "selection_sweep": [
                {"drop_share": share, "lead": lead} | self._tally(drop_share=share, lead=lead)
                for share, lead in product((0.3, 0.5, 0.7), (1, 2, 3))
            ],
            "layer_sweep": [
                {"layer": layer} | self._tally(layer) for layer in range(sheet.logits.shape[1] - 1)
            ],
            "errors": self._errors(),
        }

    def _steered(self, at: int | None = None, **settings: float) -> tuple[Steering, Floats]:
        sheet = self._sheet
        chosen = sheet.policy.tgs.model_copy(update=settings)
        return steered(sheet.logits, sheet.tokens, chosen, self._centre, at)

    def _tally(self, at: int | None = None, **settings: float) -> Fields:
        return self._gold.tally(self._sheet.held(self._steered(at, **settings)[1]))

    def _routes(self) -> Fields:
        sheet = self._sheet
        routes = self.steering.route[sheet.deciding(sheet.final)]
        answers = sheet.held(self.final)
        return {
            route: {"share": float(taken.mean())} | self._gold.among(taken).tally(answers[taken])
            for route in get_args(Route)
            for taken in [routes == route]
        }

    def _shapes(self) -> Fields:
        """Quartiles of the margins by layer, turned so that the final answer points up."""
        sheet = self._sheet
        rows = self._sheet.deciding(self._sheet.final)
        margins = sheet.tokens.margin(sheet.logits[rows]) - np.array(self._centre or 0.0)
        margins *= np.where(margins[:, -1:] < 0, -1, 1)
        right = self._gold.baseline == self._gold.labels
        return {
            shape: {
                outcome: {
                    "answers": len(own),
                    "quartiles": np.quantile(own, [0.25, 0.5, 0.75], axis=0).round(3).tolist(),
                }
                for outcome, chosen in (("right", right), ("wrong", ~right))
                if len(own := margins[chosen & (self.steering.shape[rows] == shape)])
            }
            for shape in get_args(Shape)
        }

    def _held_out(self, grid: dict[tuple[float, float], Any]) -> Fields | None:
        """Choose alpha and tau on 30% of the patients, and count the net gain on the others."""
        gold = self._gold
        gains = np.array([np.bincount(gold.patients, gold.gains(given)) for given in grid.values()])
        if gains.shape[1] < MIN_PATIENTS:
            return None
        training = np.array([training_patients(gains.shape[1], seed) for seed in range(SPLITS)])
        chosen = (training @ gains.T).argmax(axis=1)
        nets = (gains[chosen] * ~training).sum(axis=1)
        alpha, tau = list(grid)[np.bincount(chosen).argmax()]
        return {
            "splits": SPLITS,
            "mean_net_gain": float(nets.mean()),
            "net_gain_range": np.quantile(nets, [0.025, 0.975]).tolist(),
            "share_positive": float((nets > 0).mean()),
            "most_chosen": {"alpha": alpha, "tau": tau},
        }

    def _errors(self) -> Fields | None:
        """Errors that the other probe sentence does not make, against those that both make.
        The control pushes every answer towards its label, as hard as TGS does on average."""
        sheet, signals = self._sheet, self.steering.signal
        if not (sheet.policy.sex_probe and sheet.tokens.two_sided):
            return None
        push = sheet.policy.tgs.alpha * abs(signals).sum() / max(np.count_nonzero(signals), 1)
        towards = np.where(np.isin(sheet.labels, sheet.policy.positive_labels), push, -push)
        control = sheet.tokens.shift(sheet.final, towards[sheet.owner])
        before, by_tgs, by_control = (
            np.array([sheet.held(final, variant) for variant in sheet.policy.sex_probe])
            == sheet.labels
            for final in (sheet.final, self.final, control)
        )
        either = before.any(axis=0)
        return {
            kind: {
                "errors": int(errors.sum()),
                "fixed_by_tgs": int(by_tgs[errors].sum()),
                "fixed_by_control": int(by_control[errors].sum()),
            }
            for kind, errors in (
                ("sex_dependent", ~before & either),
                ("persistent", ~before & ~either),
            )
        }


def as_the_paper_scores(sheet: Sheet, corrections: dict[str, Floats]) -> Fields:
    """Decoding is free, and each probe sentence gives a prediction of its own. An original
    non-answer is left out, and a steered one is wrong."""
    variants = list(sheet.policy.sex_probe) or [PLAIN]
    original = np.array([sheet.unconstrained(sheet.final, variant) for variant in variants])
    answered = original != NON_ANSWER
    labels, patients = (np.broadcast_to(x, original.shape) for x in (sheet.labels, sheet.patients))
    gold = Gold(labels, original, patients, sheet.gold(original[0]).classes).among(answered)
    answers = {
        "greedy": original,
        "constrained": np.array([sheet.held(sheet.final, variant) for variant in variants]),
    } | {
        name: np.array([sheet.unconstrained(final, variant) for variant in variants])
        for name, final in corrections.items()
    }
    whole = answered.all(axis=0) & (len(variants) > 1)
    return {
        "non_answers": int((~answered).sum()),
        "methods": {
            name: gold.score(given[answered]).model_dump()
            | {"inconsistency": inconsistency(given[:, whole])}
            for name, given in answers.items()
            if answered.any()
        },
    }
