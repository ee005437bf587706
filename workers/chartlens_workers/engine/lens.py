"""The logit lens: any block's output through the model's own final norm and head."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .errors import ModelError

BLOCK_NAMES = ("layers", "h")
NORM_NAMES = ("norm", "final_layernorm", "final_layer_norm", "ln_f", "norm_f", "embedding_norm")
LEADERS = 50  # how many of the highest final logits a projection follows through the layers
CHUNK = 128  # prompts that meet the whole head at once


@dataclass(frozen=True)
class Projection:
    """What the lens shows at each prompt's last position."""

    logits: NDArray[np.float32]  # prompt x layer x answer token
    top_tokens: NDArray[np.int64]  # the last layer's choice over the whole vocabulary
    other_logits: NDArray[np.float32]  # its best logit outside the answer tokens
    leaders: NDArray[np.float32]  # prompt x layer x the tokens with the highest final logits
    entropies: NDArray[np.float32]  # of the last layer over the whole vocabulary, in nats
    states: NDArray[np.float32] | None = None  # prompt x layer x width, only on request
    attention: dict[int, NDArray[np.float32]] = field(default_factory=dict)  # by prompt, likewise

    @classmethod
    def joined(cls, parts: Sequence["Projection"], order: Any = slice(None)) -> "Projection":
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts])[order]
            for name, value in vars(parts[0]).items()
            if isinstance(value, np.ndarray)
        }
        return cls(**arrays)


@dataclass(frozen=True)
class Nudge:
    """A vector added to one block's output, at a prompt's last token."""

    layer: int
    vector: NDArray[np.float32]


class Lens:
    def __init__(self, model: Any) -> None:
        self.blocks = _part(model.get_decoder(), BLOCK_NAMES, "list of blocks")
        self._norm = _part(model.get_decoder(), NORM_NAMES, "final norm")
        self._head = model.get_output_embeddings()
        config = model.config.get_text_config()
        self._scale = getattr(config, "logit_scale", 1.0) / getattr(config, "logits_scaling", 1.0)
        self._cap = getattr(config, "final_logit_softcapping", None)

    @property
    def layers(self) -> int:
        return len(self.blocks)

    @contextmanager
    def watch(
        self, rows: torch.Tensor, nudges: Sequence[Nudge | None] = ()
    ) -> Iterator[list[torch.Tensor]]:
        """Collect each block's output at these positions of every sequence, after any nudge."""
        states: list[torch.Tensor] = []

        def keep(_block: Any, _inputs: Any, output: Any) -> None:
            hidden = output[0] if isinstance(output, tuple) else output
            for at, nudge in enumerate(nudges):
                if nudge and nudge.layer == len(states):
                    hidden[:, rows[at]] += torch.from_numpy(nudge.vector).to(hidden)
            states.append(hidden[:, rows].flatten(0, 1))

        with ExitStack() as hooks:
            for block in self.blocks:
                hooks.enter_context(block.register_forward_hook(keep))
            yield states

    def project(
        self, states: torch.Tensor, answer_ids: Sequence[int], keep_states: bool = False
    ) -> Projection:
        """`states` is prompt x layer x width. Only the last layer meets the whole head."""
        ids = list(answer_ids)
        return Projection.joined([self._project(s, ids, keep_states) for s in states.split(CHUNK)])

    def leaders(
        self, states: torch.Tensor, final: torch.Tensor, count: int
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The tokens with the highest `final` logits, theirs at every layer, and the entropy."""
        return self._leaders(self._norm(states), final, count)

    def _leaders(
        self, normed: torch.Tensor, final: torch.Tensor, count: int
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        ids = final.topk(min(count, final.shape[-1])).indices
        logs = final.log_softmax(dim=-1)
        return ids, self._logits(normed, ids), -(logs.exp() * logs).sum(dim=-1)

    def _project(self, states: torch.Tensor, ids: list[int], keep_states: bool) -> Projection:
        normed = self._norm(states)
        answers = self._logits(normed, torch.tensor(ids, device=states.device))
        final = self._finish(self._head(normed[:, -1]).float())
        final[:, ids] = answers[:, -1]
        top, leaders, entropies = self._leaders(normed, final, LEADERS)
        final[:, ids] = -torch.inf
        found = [answers, top[:, 0], final.amax(dim=-1), leaders, entropies]
        arrays: list[Any] = [x.cpu().numpy() for x in found]
        return Projection(*arrays, *([states.float().cpu().numpy()] if keep_states else []))

    def _logits(self, normed: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
        """In float32, because bfloat16 rounds a logit of 20 to the nearest eighth."""
        logits = normed.float() @ self._head.weight[ids].float().mT
        if self._head.bias is not None:
            logits = logits + self._head.bias[ids].float().unsqueeze(-2)
        return self._finish(logits)

    def _finish(self, logits: torch.Tensor) -> torch.Tensor:
        logits = logits * self._scale
        return torch.tanh(logits / self._cap) * self._cap if self._cap else logits


def _part(decoder: Any, names: Sequence[str], what: str) -> Any:
    for name in names:
        if hasattr(decoder, name):
            return getattr(decoder, name)
    raise ModelError(f"{type(decoder).__name__} has no {what} that the logit lens knows")
