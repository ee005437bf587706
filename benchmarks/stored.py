"""Answers stored at scale, with the model taken out: every note gets one real screening."""

from dataclasses import replace
from datetime import timedelta

import numpy as np

from benchmarks.prose import notes
from chartlens.audit.screening import Provenance, Screening
from chartlens.audit.sealer import seal
from chartlens.decision.answer import decide_all
from chartlens.decision.rule import rule_for
from chartlens.decision.trajectory import AnswerTokens, Trajectory
from chartlens.intake.records import Note, NoteId, PatientId
from chartlens.jobs import work
from chartlens.jobs.embedded import file_batch
from chartlens.policy.loading import named_policy
from chartlens.store import queue
from chartlens.store.answers import model_key, register_model

POLICY = named_policy("comorbidities")
LAYERS, GROUP, KINDS = 36, 32, 64
SHIPPED = POLICY.validations[0]
MODEL = model_key(SHIPPED.model_digest, SHIPPED.precision)


def screening(seed):
    """Of random trajectories in the default model's shape; about one answer in six is Yes."""
    random, tokens = np.random.default_rng(seed), AnswerTokens.of(POLICY.options)

    def trajectories(lean):
        for variant in POLICY.variants:
            logits = (random.normal(size=(LAYERS, 2)) + np.array([lean, 0])).astype(np.float32)
            scores = {name: random.random() for name in ("other_logit", "entropy", "r2", "r2_top")}
            yield Trajectory(variant, 0, logits, 2822, scores, None, (0, 1))

    binding = SHIPPED.model_digest, SHIPPED.precision
    rules = {name: rule_for(POLICY, own, *binding) for name, own in POLICY.questions.items()}
    read = {name: list(trajectories(random.normal(-8, 8))) for name in rules}
    return Screening(
        Provenance("none", *binding, "cpu", "tree", {}),
        [(0, 3000)],
        [[(0, 74), (75, 149)]],
        [9642, 2822],
        tokens,
        decide_all(read, tokens, rules),
        {},
        {name: random.bytes(32) for name in rules},
        b"",
    )


def queue_notes(store, count, date):
    records = (
        Note("", NoteId("", name), PatientId("", f"p{at}"), text=text, date=date)
        for at, (name, _, text) in enumerate(notes(count))
    )
    with store.write() as tx:
        register_model(tx, MODEL, "none", "none")
    return file_batch(store, POLICY, records)


def answer_all(store):
    """All that a worker asks of the store. A scheduler seals meanwhile; this seals the rest."""
    kinds = [screening(seed) for seed in range(KINDS)]
    while True:
        with store.write() as tx:
            if not (claim := queue.claim(tx, timedelta(minutes=1), GROUP)):
                return seal(store)
        made = {
            e.id: replace(kinds[e.id % KINDS], note_digest=e.version_id.bytes)
            for e in claim.entries
        }
        with store.read() as tx:
            work.texts_and_dates(tx, claim.entries)
            wanted = [
                (e.key_id, e.version_id.bytes, made[e.id].fingerprints) for e in claim.entries
            ]
            work.earlier_readings(tx, MODEL, wanted)
        work.commit_answers(store, claim, made)
