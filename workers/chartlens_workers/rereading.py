"""A stored trajectory against the model's, from the note's text."""

import datetime as dt
from collections.abc import Iterator
from uuid import UUID

from chartlens.audit.replay import Replayed, trajectories_in
from chartlens.audit.screening import Body
from chartlens.decision.trajectory import AnswerTokens
from chartlens.policy.schema import Policy
from chartlens.store.database import Transaction
from chartlens.store.notes import texts_of

from .reader import Reader

# How far a margin may move at any layer, as a share of the trajectory's largest, or of 1.
TOLERANCE = {"float32": 0.005, "float16": 0.05, "bfloat16": 0.15, "int8": 0.3, "float8": 0.3}


def reread(reader: Reader, tx: Transaction, record: Replayed) -> list[str] | None:
    """What differs. None if the text is gone, or another model or precision read it."""
    header, body, model = record.header, record.body, reader.model
    if not body or (header["model"], header["precision"]) != (model.digest, model.precision):
        return None
    if not (texts := texts_of(tx, {UUID(body["version"]): UUID(header["key"])})):
        return None
    return list(_differences(reader, record.policy, body, *texts.values()))


def _differences(reader: Reader, policy: Policy, body: Body, text: str) -> Iterator[str]:
    date = body["date"] and dt.date.fromisoformat(body["date"])
    prompts = reader.prompts(policy, text, date)
    tokens = AnswerTokens.of(policy.options)
    again = reader.read(prompts.asked, prompts.answer_ids)
    for name, stored in trajectories_in(body).items():
        fingerprint = reader.fingerprint(prompts.asked[name], prompts.answer_ids)
        if fingerprint.hex() != body["fingerprints"][name]:
            yield f"{name}: the note gives other prompts"
            continue
        for kept, fresh in zip(stored, again[name], strict=True):
            margins = tokens.margin(kept.logits)
            gap = abs(margins - tokens.margin(fresh.logits)).max()
            if gap > TOLERANCE[reader.model.precision] * max(1, abs(margins).max()):
                yield f"{name}, {kept.variant}: a margin is {gap:.2f} from the model's"
