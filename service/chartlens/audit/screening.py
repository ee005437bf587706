"""The body of a `note.screened` record, and the result rows that are read out of it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from chartlens.decision.answer import Decision
from chartlens.decision.evidence import Span
from chartlens.decision.rule import RULE_VERSION
from chartlens.decision.trajectory import AnswerTokens, Trajectory
from chartlens.store.answers import Released

Body = dict[str, Any]


@dataclass(frozen=True)
class Provenance:
    model_name: str
    model_digest: str
    precision: str
    device: str
    engine: str  # tree or plain
    libraries: dict[str, str]


@dataclass(frozen=True)
class Screening:
    """Everything decided about one note in one run."""

    provenance: Provenance
    windows: Sequence[Span]
    sentences: Sequence[Sequence[Span]]  # by window
    answer_ids: Sequence[int]
    tokens: AnswerTokens
    decisions: Mapping[str, Decision]
    reused_from: Mapping[str, str]  # by question, the record whose readings were used again
    fingerprints: Mapping[str, bytes]  # by question, of all that decides its readings
    note_digest: bytes

    def released(self) -> dict[str, Released]:
        return {
            question: Released(
                decision.released.answer,
                decision.released.best_guess,
                decision.released.probability and round(decision.released.probability, 4),
                self._evidence(decision),
                decision.rule.validation,
            )
            for question, decision in self.decisions.items()
        }

    def body(self) -> Body:
        centres = list(dict.fromkeys(d.rule.centre for d in self.decisions.values()))
        return {
            "provenance": vars(self.provenance),
            "rule_version": RULE_VERSION,
            "windows": self.windows,
            "answer_ids": self.answer_ids,
            "labels": self.tokens.labels,
            "sides": self.tokens.sides.tolist(),
            "centres": centres,
            "fingerprints": {name: own.hex() for name, own in self.fingerprints.items()},
            "answers": [
                {
                    "question": question,
                    **decided_fields(decision, self.tokens),
                    "evidence": self._evidence(decision),
                    "reused_from": self.reused_from.get(question),
                    "centre": centres.index(decision.rule.centre),
                }
                for question, decision in self.decisions.items()
            ],
        }

    def _evidence(self, decision: Decision) -> list[Span]:
        return [self.sentences[decision.released.window][at] for at in decision.evidence]


def summary_of(decisions: Mapping[str, Decision]) -> list[dict[str, Any]]:
    """What the clear header says of each question."""
    return [
        {
            "question": question,
            "routes": sorted({route for reading in decision.readings for route in reading.routes}),
            "changed": decision.released.best_guess != decision.original.best_guess,
            "steered": decision.corrected.best_guess != decision.original.best_guess,
            "flipped": decision.flipped,
        }
        for question, decision in decisions.items()
    ]


def decided_fields(decision: Decision, tokens: AnswerTokens) -> Body:
    """All that follows from the trajectories and the rule."""
    rule = decision.rule
    return {
        **vars(decision.released),
        "review_below": rule.review_below,
        "decided_by": rule.decider,
        "validation": rule.validation,
        "withheld": rule.withheld,
        "original_answer": decision.original.answer,
        "corrected_answer": decision.corrected.answer,
        "bias": rule.bias,
        "alpha": rule.tgs.alpha,
        "tau": rule.tgs.tau,
        "probes": [vars(probe) for probe in decision.probes],
        "readings": [
            {
                **reading.trajectory.pack(),
                "original_answer": tokens.choice(reading.logits["greedy"]),
                **reading.steering,
                "corrected_answer": tokens.choice(reading.logits["tgs"]),
                **({"altas": reading.gate} if reading.gate else {}),
            }
            for reading in decision.readings
        ],
    }


def stored_answer(body: Body, question: str) -> Body:
    answers: list[Body] = body["answers"]
    return next(answer for answer in answers if answer["question"] == question)


def answer_rows(body: Body, *, readings: bool = True) -> Iterator[Body]:
    """Each stored answer as users get it, with its trajectories turned into margins."""
    tokens = AnswerTokens(tuple(body["labels"]), np.array(body["sides"]))
    for stored in body["answers"]:
        row = dict(stored)
        shared = {"alpha": row.pop("alpha"), "tau": row.pop("tau")}
        centre = body["centres"][row.pop("centre")]
        packed = row.pop("readings")
        if readings:
            row["readings"] = [
                {
                    **{
                        k: v
                        for k, v in reading.items()
                        if k not in {"logits", "layers", "sentences"}
                    },
                    "span": body["windows"][reading["window"]],
                    "margins": tokens.margin(Trajectory.unpack(reading).logits).tolist(),
                    "centre": centre or [0.0] * reading["layers"],
                    **shared,
                }
                for reading in packed
            ]
        yield row
