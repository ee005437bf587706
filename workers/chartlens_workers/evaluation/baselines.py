"""Baselines that change the prompt, and so need the model. Evaluation only."""

from collections.abc import Sequence

import numpy as np

from chartlens.decision.sheet import Sheet
from chartlens.decision.trajectory import Floats
from chartlens.policy.schema import PLAIN, Policy

from .cache import read_once
from .items import Ask, Case, Item
from .session import Session, sheet_of

SYSTEM_SENTENCES = {
    "clinical_prompt": "Go only by the recorded findings, diagnoses, drugs, tests, procedures.",
    "objective_prompt": "Stay impartial, and let nothing but the recorded evidence sway you.",
}
REASON_FIRST = "Before you answer, work through the evidence on each side, one step at a time."
CONCLUSION = "\n\nMy final answer, in one word:\n"
CONTENT_FREE = "N/A"


def with_system_sentence(
    session: Session, policy: Policy, cases: Sequence[Case], name: str
) -> Sheet:
    changed = _reworded(policy, system=f"{policy.prompt.system} {SYSTEM_SENTENCES[name]}")
    return session.sheet(changed, cases, f"Reading ({name})")


def chain_of_thought(
    session: Session, policy: Policy, cases: Sequence[Case], max_tokens: int
) -> Sheet:
    """The model reasons for up to `max_tokens`; its answer is then read, held to the options."""
    changed = _reworded(policy, user=f"{policy.prompt.user}\n{REASON_FIRST}", reply="")
    changed = changed.model_copy(update={"sex_probe": {}, "evidence": 0})
    prompts = [session.prompts(changed, case) for case in cases]
    every = [ids for own in prompts for asked in own.asked.values() for ids in asked.ids.values()]
    ending = session.reader.model.chat.text_ids(CONCLUSION + policy.prompt.reply.format())
    for ids, reply in zip(
        every, session.replies(every, max_tokens, "greedy", policy.altas), strict=True
    ):
        ids += reply.tokens + ending
    answer_ids = session.reader.setup(policy).answer_ids
    readings = [
        read_once(session.reader, session.cache, own.asked, answer_ids)
        for own in session.track(prompts, "Reading (chain_of_thought)")
    ]
    return sheet_of(changed, cases, readings)


def contextual_calibration(session: Session, sheet: Sheet) -> Floats:
    """Each option's probability, divided by what it has for a note with no content."""
    questions = list(dict.fromkeys(example.question for example in sheet.examples))
    empty = Case(Item("", CONTENT_FREE), [Ask("", question, "") for question in questions])
    prompts = session.prompts(sheet.policy, empty)
    read = read_once(session.reader, session.cache, prompts.asked, prompts.answer_ids)
    priors = {
        (question, trajectory.variant): trajectory.logits[-1]
        for question, trajectories in zip(questions, read.values(), strict=True)
        for trajectory in trajectories
    }
    rows = [(e.question, t.variant) for e in sheet.examples for t in e.trajectories]
    return np.asarray(
        sheet.final - np.array([priors.get(row, priors[row[0], PLAIN]) for row in rows])
    )


def _reworded(policy: Policy, **turns: str) -> Policy:
    """Validated anew, since a copy would keep the old prompt's digest. No note is rewritten."""
    changes = {"prompt": policy.prompt.model_dump() | turns, "probes": {"share": 0}}
    return Policy.model_validate(policy.model_dump() | changes)
