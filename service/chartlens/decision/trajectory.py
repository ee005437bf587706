"""How one prompt's answer formed, layer by layer."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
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
    scores: dict[str, float]  # `other_logit`: the best logit outside the answer tokens

    def pack(self) -> dict[str, Any]:
        """The stored form: logits are little-endian float32, layer by layer, in base64."""
        packed = base64.b64encode(self.logits.astype("<f4").tobytes()).decode()
        return vars(self) | {"logits": packed, "layers": len(self.logits)}

    @classmethod
    def unpack(cls, fields: Mapping[str, Any]) -> "Trajectory":
        flat = np.frombuffer(base64.b64decode(fields["logits"]), dtype="<f4")
        logits = flat.reshape(fields["layers"], -1)
        return cls(
            fields["variant"], fields["window"], logits, fields["top_token"], fields["scores"]
        )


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

    def margin(self, logits: NDArray[np.floating]) -> Floats:
        """Positive minus negative, along the last axis; each side is a log-sum-exp."""
        z = logits.astype(np.float64)
        positive = np.logaddexp.reduce(z[..., self.sides > 0], axis=-1)
        negative = np.logaddexp.reduce(z[..., self.sides < 0], axis=-1)
        return np.asarray(positive - negative)

    def shift(self, logits: Floats, amount: float) -> Floats:
        """Add to the positive logits and take from the negative; the margin moves by twice it."""
        return logits + amount * self.sides

    def choice(self, logits: Floats) -> str:
        """Greedy decoding, held to the options."""
        return self.labels[int(logits.argmax())]
