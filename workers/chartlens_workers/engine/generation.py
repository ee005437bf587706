"""Decoding with a KV cache, in which a caller may choose each token from its trajectory."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .engine import Engine, Prompts
from .lens import LEADERS

Array = NDArray[np.float32]


@dataclass(frozen=True)
class Corrector:
    candidates: int
    score: Callable[[Array, Array], NDArray[np.floating]]  # from prompt x layer x token; entropies


@dataclass(frozen=True)
class Generated:
    tokens: list[list[int]]  # without the end token
    leaders: Array  # these two are the first step's, as in a `Projection`
    entropies: Array


@torch.inference_mode()
def generate(
    engine: Engine, prompts: Prompts, max_tokens: int, corrector: Corrector | None = None
) -> Generated:
    """Greedy without a corrector, whatever sampling settings the model ships with."""
    model, lens, device = engine.model, engine.lens, engine.model.device
    width = max(map(len, prompts))
    ids = torch.tensor([[0] * (width - len(p)) + list(p) for p in prompts], device=device)
    mask = torch.tensor([[0] * (width - len(p)) + [1] * len(p) for p in prompts], device=device)
    ends = set(np.ravel(model.generation_config.eos_token_id).tolist())
    last = torch.tensor([-1], device=device)
    cache = None
    # transformers 5.17, on a bare GPU host, has the second name.
    cache_name = "cache" if "cache" in signature(model.forward).parameters else "past_key_values"
    written: list[list[int]] = [[] for _ in prompts]
    active = list(written)
    with engine.own_attention():
        for step in range(max_tokens):
            watching: Any = lens.watch(last) if corrector or not step else nullcontext()
            with watching as states:
                output = model(
                    input_ids=ids,
                    attention_mask=mask,
                    position_ids=(mask.cumsum(dim=1) - 1).clamp(min=0)[:, -ids.shape[1] :],
                    use_cache=True,
                    logits_to_keep=1,
                    **{cache_name: cache},
                )
            cache, final = output[cache_name], output.logits[:, -1].float()
            if not step:
                _, *first = lens.leaders(torch.stack(states, dim=1), final, LEADERS)
            chosen = final.argmax(dim=-1)
            if corrector:
                top, *seen = lens.leaders(torch.stack(states, dim=1), final, corrector.candidates)
                best = corrector.score(*(x.cpu().numpy() for x in seen)).argmax(axis=-1)
                chosen = top[range(len(top)), best.tolist()]

            tokens = chosen.tolist()
            going = [row for row, token in enumerate(tokens) if token not in ends]
            for row in going:
                active[row].append(tokens[row])
            if not going:
                break
            if len(going) < len(active):
                cache.reorder_cache(torch.tensor(going, device=device))
                active = [active[row] for row in going]
            ids = chosen[going, None]
            mask = torch.nn.functional.pad(mask[going], (0, 1), value=1)
    return Generated(written, first[0].cpu().numpy(), first[1].cpu().numpy())
