"""The logit lens: any block's output through the model's own final norm and head."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .errors import ModelError

BLOCK_NAMES = ("layers", "h")
NORM_NAMES = ("norm", "final_layernorm", "final_layer_norm", "ln_f", "norm_f", "embedding_norm")


@dataclass(frozen=True)
class Projection:
    """What the lens shows at each prompt's last position."""

    logits: NDArray[np.float32]  # prompt x layer x answer token
    top_tokens: NDArray[np.int64]  # the last layer's choice over the whole vocabulary
    other_logits: NDArray[np.float32]  # its best logit outside the answer tokens


class Lens:
    def __init__(self, model: Any) -> None:
        self._blocks = _part(model.get_decoder(), BLOCK_NAMES, "list of blocks")
        self._norm = _part(model.get_decoder(), NORM_NAMES, "final norm")
        self._head = model.get_output_embeddings()
        config = model.config.get_text_config()
        self._scale = getattr(config, "logit_scale", 1.0) / getattr(config, "logits_scaling", 1.0)
        self._cap = getattr(config, "final_logit_softcapping", None)

    @property
    def layers(self) -> int:
        return len(self._blocks)

    @contextmanager
    def watch(self, rows: torch.Tensor) -> Iterator[list[torch.Tensor]]:
        """Collect each block's output at these rows. Hidden states never leave the engine."""
        states: list[torch.Tensor] = []

        def keep(_block: Any, _inputs: Any, output: Any) -> None:
            states.append((output[0] if isinstance(output, tuple) else output)[0, rows])

        with ExitStack() as hooks:
            for block in self._blocks:
                hooks.enter_context(block.register_forward_hook(keep))
            yield states

    def project(self, states: torch.Tensor, answer_ids: Sequence[int]) -> Projection:
        """`states` is prompt x layer x width. Only the last layer meets the whole head."""
        ids = list(answer_ids)
        normed = self._norm(states)
        # In float32, because bfloat16 rounds a logit of 20 to the nearest eighth.
        bias = None if self._head.bias is None else self._head.bias[ids].float()
        answers = torch.nn.functional.linear(normed.float(), self._head.weight[ids].float(), bias)
        answers = self._finish(answers)
        vocabulary = self._finish(self._head(normed[:, -1]).float())
        vocabulary[:, ids] = answers[:, -1]
        top_tokens = vocabulary.argmax(dim=-1)
        vocabulary[:, ids] = -torch.inf
        others = vocabulary.amax(dim=-1)
        return Projection(answers.cpu().numpy(), top_tokens.cpu().numpy(), others.cpu().numpy())

    def _finish(self, logits: torch.Tensor) -> torch.Tensor:
        logits = logits * self._scale
        return torch.tanh(logits / self._cap) * self._cap if self._cap else logits


def _part(decoder: Any, names: Sequence[str], what: str) -> Any:
    for name in names:
        if hasattr(decoder, name):
            return getattr(decoder, name)
    raise ModelError(f"{type(decoder).__name__} has no {what} that the logit lens knows")
