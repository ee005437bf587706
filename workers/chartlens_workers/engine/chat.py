"""Chat prompts as token ids, in which the caller's text can never become a control token."""

import json
import re
import secrets
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from datetime import date
from typing import Any

from tokenizers import AddedToken, Encoding, Tokenizer

from .errors import ModelError

# Some chat templates print today's date, which would move answers from night to night.
PINNED_DATE = date(2025, 7, 1)


Turns = tuple[str, str, str]  # system, user, and the start of the assistant's reply


class ChatEncoder:
    """Tokenises whole prompts, exactly as the model's tokenizer does when no text imitates a
    control token. Control tokens go by secret names here, which only the template's text has."""

    def __init__(self, tokenizer: Any) -> None:
        secret = secrets.token_hex(16)
        self._original = tokenizer.backend_tokenizer
        spec = json.loads(self._original.to_str())
        controls = [token for token in spec["added_tokens"] if token["content"].strip()]
        spec["added_tokens"] = [t for t in spec["added_tokens"] if not t["content"].strip()]
        self._tokenizer = Tokenizer.from_str(
            json.dumps(spec | {"truncation": None, "padding": None})
        )
        names = {token["content"]: f"<{secret}:{token['id']}>" for token in controls}
        self._tokenizer.add_tokens(
            [
                AddedToken(
                    names[t["content"]], lstrip=t["lstrip"], rstrip=t["rstrip"], normalized=False
                )
                for t in controls
            ]
        )
        self._true_ids = {
            self._tokenizer.token_to_id(names[token["content"]]): token["id"] for token in controls
        }
        system, user = f"{secret}system", f"{secret}user"
        frame = _render(tokenizer, system, user)
        if names:
            longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
            frame = re.sub(longest_first, lambda match: names[match[0]], frame)
        self._head, _, rest = frame.partition(system)
        self._middle, found, self._tail = rest.partition(user)
        if not found:
            raise ModelError("the model's chat template drops the system or the user message")

    def encode(self, prompts: Sequence[Turns]) -> list[list[int]]:
        texts = [self._framed(*prompt) for prompt in prompts]
        encodings = self._tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        return [self._ids(encoding) for encoding in encodings]

    def locate(
        self, prompts: Sequence[tuple[Turns, tuple[str, Sequence[int]], str]]
    ) -> list[tuple[list[int], list[int], range]]:
        """Each prompt comes with places in its note, and its phrase. Gives its ids, the token at
        each place, and the phrase's tokens; the last token if the phrase cannot see the note."""
        texts = [self._framed(*turns) for turns, _, _ in prompts]
        encodings = self._tokenizer.encode_batch(texts, add_special_tokens=False)
        found = []
        for (_, (note, places), phrase), text, own in zip(prompts, texts, encodings, strict=True):
            ends, first, asked = (
                [end for _, end in own.offsets],
                text.find(note),
                text.rfind(phrase),
            )
            tokens = [bisect_right(ends, first + place) for place in places]
            span = range(bisect_right(ends, asked), bisect_left(ends, asked + len(phrase)) + 1)
            follows = asked >= first + len(note)
            found.append((self._ids(own), tokens, span if follows else range(len(ends))[-1:]))
        return found

    def _framed(self, system: str, user: str, reply: str) -> str:
        return f"{self._head}{system}{self._middle}{user}{self._tail}{reply}"

    def _ids(self, encoding: Encoding) -> list[int]:
        rename = self._true_ids.get
        return [rename(token, token) for token in encoding.ids]

    def text_ids(self, text: str) -> list[int]:
        ids: list[int] = self._tokenizer.encode(text, add_special_tokens=False).ids
        return ids

    def decode(self, ids: Sequence[int]) -> str:
        text: str = self._original.decode(ids, skip_special_tokens=True)
        return text

    def answer_tokens(self, prompt: Turns, answers: Sequence[str]) -> list[int]:
        """The token that each answer starts with when it follows this prompt."""
        system, user, reply = prompt
        bare, *answered = self.encode([(system, user, reply + text) for text in ("", *answers)])
        first: dict[int, str] = {}
        for answer, ids in zip(answers, answered, strict=True):
            if ids[: len(bare)] != bare or len(ids) == len(bare):
                raise ModelError(
                    f"the answer {answer!r} merges with the end of the prompt; "
                    "move any trailing space from the prompt's reply into the options"
                )
            if (token := ids[len(bare)]) in first:
                raise ModelError(
                    f"the answers {first[token]!r} and {answer!r} start with the same token; "
                    "reword them, or move the shared start into the prompt's reply"
                )
            first[token] = answer
        return list(first)

    def windows(self, text: str, size: int, overlap: int) -> list[tuple[int, int]]:
        """Character spans of at most `size` tokens that overlap and cover the whole text."""
        encoding = self._tokenizer.encode(text, add_special_tokens=False)
        edges = [0, *(start for start, _ in encoding.offsets[1:]), len(text)]
        count = len(edges) - 1
        return [
            (edges[first], edges[min(first + size, count)])
            for first in range(0, max(count - overlap, 1), size - overlap)
        ]


def _render(tokenizer: Any, system: str, user: str) -> str:
    if not tokenizer.chat_template:
        raise ModelError("the model has no chat template; use an instruction-tuned model")
    template = re.sub(
        r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""",
        lambda call: repr(PINNED_DATE.strftime(call[2])),
        tokenizer.get_chat_template(),
    )

    def render(*messages: tuple[str, str]) -> str:
        rendered: str = tokenizer.apply_chat_template(
            [{"role": role, "content": content} for role, content in messages],
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
            chat_template=template,
        )
        return rendered

    if "System role not supported" in template:
        return render(("user", f"{system}\n\n{user}"))
    return render(("system", system), ("user", user))
