"""Free-form replies against references: by option, then by yes or no, then by meaning."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
from more_itertools import chunked

from chartlens.decision.scoring import Mask
from chartlens.decision.trajectory import Floats
from chartlens_workers import models

from .items import Item

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
COSINE = 0.65
BATCH = 64
POLAR = ("yes", "no", "maybe")
_POLARITY = re.compile(rf"\W*({'|'.join(POLAR)})\b", re.IGNORECASE)
# A bare "A" or "a" is more often an article than an option.
_LETTER = re.compile(
    r"\(([A-Za-z])\)|^\W*([A-Z])(?:[.):]|\s*$)|\b(?:is|[Oo]ption):? ([A-Z])\b(?! \w)"
)


class Grader:
    def __init__(self) -> None:
        folder = models.locate(EMBEDDER)
        import transformers

        self._tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self._model = transformers.AutoModel.from_pretrained(folder, use_safetensors=True)
        self._vectors: dict[str, Floats] = {}

    def closeness(self, items: Sequence[Item], replies: Sequence[str]) -> Floats:
        """The cosine to the best true reference, where it beats the best false one; else 0.
        A reply that names an option, or a yes or no, is 1 or 0."""
        matches = [_match(item, reply) for item, reply in zip(items, replies, strict=True)]
        rest = [at for at, match in enumerate(matches) if match is None]
        self._embed(
            text for at in rest for text in (replies[at], *items[at].true, *items[at].false)
        )
        found = np.array([bool(match) for match in matches], dtype=np.float64)
        for at in rest:
            true, false = (
                max((self._vectors[text] @ self._vectors[replies[at]] for text in side), default=0)
                for side in (items[at].true, items[at].false)
            )
            found[at] = true if true > false else 0
        return found

    def _embed(self, texts: Iterable[str]) -> None:
        import torch

        new = sorted(set(texts) - self._vectors.keys(), key=lambda text: (len(text), text))
        for batch in chunked(new, BATCH):
            inputs = self._tokenizer(
                batch, padding=True, truncation=True, max_length=256, return_tensors="pt"
            )
            with torch.inference_mode():
                states = self._model(**inputs).last_hidden_state * inputs.attention_mask[..., None]
                vectors = torch.nn.functional.normalize(states.sum(dim=1)).numpy()
            self._vectors |= zip(batch, vectors, strict=True)


def right(closeness: Floats, threshold: float = COSINE) -> Mask:
    return closeness >= threshold


def _match(item: Item, reply: str) -> bool | None:
    if not reply.strip():
        return False
    if letter := _LETTER.search(reply):
        named = "".join(letter.groups("")).lower()
        if named in item.options:
            return item.options[named] in item.true
    polarity = _POLARITY.match(reply)
    if polarity and all(text in POLAR for text in item.true):
        return polarity[1].lower() in item.true
    return None
