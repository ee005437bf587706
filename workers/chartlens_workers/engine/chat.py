"""Chat prompts as token ids, in which the caller's text can never become a control token."""

import json
import re
import secrets
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from tokenizers import AddedToken, Encoding, Tokenizer

from .errors import ModelError

# Some chat templates print today's date, which would move answers from night to night.
PINNED_DATE = date(2025, 7, 1)


Turns = tuple[str, str, str]  # system, user, and the start of the assistant's reply
AGREEING = 8  # tokens on which two tokenisations must agree to be joined


@dataclass(frozen=True)
class Tokenised:
    text: str
    note_at: int
    ids: list[int]
    ends: list[int]  # each token's, in characters

    def in_note(self, places: Sequence[int]) -> list[int]:
        return [bisect_right(self.ends, self.note_at + place) for place in places]

    def span(self, phrase: str, note_length: int) -> range:
        """The phrase's tokens; the last token if the phrase cannot see the note."""
        if (at := self.text.rfind(phrase)) < self.note_at + note_length:
            return range(len(self.ends))[-1:]
        return range(bisect_right(self.ends, at), bisect_left(self.ends, at + len(phrase)) + 1)

    def continued(self, join: int, tail: "Tokenised") -> "Tokenised | None":
        """These tokens before `join` and the tail's after it, if they agree up to there."""
        join = bisect_right(self.ends, self.ends[join - 1])  # a character can take several
        at = bisect_right(tail.ends, self.ends[join - 1])
        own = slice(join - AGREEING, join)
        other = slice(max(0, at - AGREEING), at)
        if (self.ids[own], self.ends[own]) != (tail.ids[other], tail.ends[other]):
            return None
        ids, ends = self.ids[:join] + tail.ids[at:], self.ends[:join] + tail.ends[at:]
        return Tokenised(tail.text, tail.note_at, ids, ends)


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

    def about(self, note: str, prompts: Sequence[Turns]) -> list[Tokenised]:
        """As `encode`, with the note tokenised once. Each later prompt is tokenised from a little
        before the note's end, and joined to the first where the two agree."""
        texts = [self._framed(*prompt) for prompt in prompts]
        by_start: dict[str, list[int]] = {}
        for at, text in enumerate(texts):
            by_start.setdefault(text[: text.rfind(note) + len(note)], []).append(at)
        found: dict[int, Tokenised] = {}
        for start, (first, *others) in by_start.items():
            whole = found[first] = self._tokenised([texts[first]], len(start) - len(note))[0]
            join = bisect_right(whole.ends, len(start)) - AGREEING
            cut = whole.ends[join - 3 * AGREEING] if join >= 3 * AGREEING else 0
            tails = self._tokenised([texts[at] for at in others], whole.note_at, cut)
            for at, tail in zip(others, tails, strict=True):
                joined = whole.continued(join, tail) if cut else tail
                found[at] = joined or self._tokenised([texts[at]], whole.note_at)[0]
        return [found[at] for at in range(len(texts))]

    def _tokenised(self, texts: Sequence[str], note_at: int, cut: int = 0) -> list[Tokenised]:
        pieces = self._tokenizer.encode_batch([t[cut:] for t in texts], add_special_tokens=False)
        return [
            Tokenised(text, note_at, self._ids(own), [cut + end for _, end in own.offsets])
            for text, own in zip(texts, pieces, strict=True)
        ]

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

    def spelled_out(self, prompt: Turns) -> str:
        """As the model gets it, with the template's own words and control tokens."""
        text: str = self._original.decode(self.encode([prompt])[0], skip_special_tokens=False)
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
