"""How one prompt's answer formed, layer by layer."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chartlens.policy.schema import Option

Floats = NDArray[np.float64]
SIDES = {"positive": 1, "negative": -1, "neutral": 0}


@dataclass(frozen=True)
class Trajectory:
    variant: str
    window: int
    logits: NDArray[np.float32]  # layer x answer token
    top_token: int  # the model's unconstrained first token
    scores: dict[str, float]  # `other_logit`, the best outside the answer tokens; gate readings
    states: NDArray[np.float32] | None = None  # layer x width. They can leak text: never packed
    evidence: tuple[int, ...] = ()  # the window's sentences that were attended to, best first

    def pack(self) -> dict[str, Any]:
        """The stored form: logits are little-endian float32, layer by layer, in base64."""
        packed = base64.b64encode(self.logits.astype("<f4").tobytes()).decode()
        plain = {name: getattr(self, name) for name in ("variant", "window", "top_token", "scores")}
        cited = {"sentences": self.evidence} if self.evidence else {}
        return plain | cited | {"logits": packed, "layers": len(self.logits)}

    @classmethod
    def unpack(cls, fields: Mapping[str, Any]) -> "Trajectory":
        flat = np.frombuffer(base64.b64decode(fields["logits"]), dtype="<f4")
        logits = flat.reshape(fields["layers"], -1)
        plain = {name: fields[name] for name in ("variant", "window", "top_token", "scores")}
        return cls(logits=logits, evidence=tuple(fields.get("sentences", ())), **plain)


@dataclass(frozen=True)
class AnswerTokens:
    """The label and side of each column of a trajectory's logits."""

    labels: tuple[str, ...]
    sides: NDArray[np.int64]

    @classmethod
    def of(cls, options: Sequence[Option]) -> "AnswerTokens":
        columns = [option for option in options for _ in option.spellings]
        return cls(
            tuple(option.label for option in columns),
            np.array([SIDES[option.side] for option in columns]),
        )

    @property
    def two_sided(self) -> bool:
        return bool(self.sides.any())

    def margin(self, logits: NDArray[np.floating]) -> Floats:
        """Along the last axis: positive minus negative, or without sides, leader minus runner-up.
        A side or an option with several tokens is their log-sum-exp."""
        if self.two_sided:
            return _pooled(logits, self.sides > 0) - _pooled(logits, self.sides < 0)
        ranked = np.sort(self.by_option(logits), axis=-1)
        return ranked[..., -1] - ranked[..., -2]

    def leader(self, logits: NDArray[np.floating]) -> NDArray[np.int64]:
        """Without sides: which option is ahead."""
        return np.asarray(self.by_option(logits).argmax(axis=-1))

    def shift(self, logits: Floats, amount: float | Floats) -> Floats:
        """Add to the positive side or the leader, and take from the negative or the runner-up."""
        signs = self.sides
        if not self.two_sided:
            order = np.argsort(-self.by_option(logits), axis=-1, kind="stable")
            signs = 1 * (self._options == order[..., :1]) - (self._options == order[..., 1:2])
        return np.asarray(logits + np.asarray(amount)[..., None] * signs)

    def choice(self, logits: Floats) -> str:
        """Greedy decoding, held to the options."""
        return self.labels[int(logits.argmax())]

    @cached_property
    def options(self) -> list[str]:
        """In alphabetical order, which `by_option` keeps."""
        return sorted(set(self.labels))

    def spread(self, scores: Floats) -> Floats:
        """The inverse of `by_option`: an option's score goes to its first spelling."""
        first = [self.labels.index(label) == at for at, label in enumerate(self.labels)]
        return np.where(first, scores[..., self._options], -np.inf)

    @cached_property
    def _options(self) -> NDArray[np.int64]:
        return np.unique(self.labels, return_inverse=True)[1]

    def by_option(self, logits: NDArray[np.floating]) -> Floats:
        options = range(self._options.max() + 1)
        return np.stack([_pooled(logits, self._options == at) for at in options], axis=-1)


def _pooled(logits: NDArray[np.floating], columns: NDArray[np.bool_]) -> Floats:
    return np.asarray(np.logaddexp.reduce(logits[..., columns].astype(np.float64), axis=-1))
