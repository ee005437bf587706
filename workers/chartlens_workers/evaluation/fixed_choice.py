"""The report on a policy whose answers are options."""

from collections.abc import Collection, Sequence
from statistics import mode
from typing import Any

import numpy as np

from chartlens.decision import altas, calibration
from chartlens.decision.answer import Decision
from chartlens.decision.scoring import MIN_PATIENTS, Gold, Mask
from chartlens.decision.sheet import Sheet, inconsistency
from chartlens.decision.trajectory import Floats
from chartlens.errors import InputError
from chartlens.messages import Fields
from chartlens.policy.schema import Policy

from . import activation, altas_study, baselines, trust
from .items import Case
from .session import Session
from .tgs_study import Lens, as_the_paper_scores, training_patients

BIASES = (-2, -1, -0.5, -0.25, 0.25, 0.5, 1, 2)  # added to one side and taken from the other


def report(
    session: Session,
    policy: Policy,
    cases: Sequence[Case],
    wanted: Collection[str] = (),
    reasoning_tokens: int = 0,
    keep_states: bool = False,
) -> Fields:
    if "activation" in wanted and not policy.sex_probe:
        raise InputError("CAA and FairSteer train on the sex probe's pairs; this policy has none")
    sheet = session.sheet(policy, cases, keep_states=keep_states or "activation" in wanted)
    gold = sheet.gold(sheet.held(sheet.final))
    decisions = session.decisions(sheet)
    stages = _stages(sheet, decisions)
    names = np.array([example.name for example in sheet.examples])

    lenses = {"published": Lens(sheet, gold, centred=False)}
    if sheet.tokens.two_sided:
        lenses["centred"] = Lens(sheet, gold, centred=True)
    steered = {f"tgs_{name}": lens.final for name, lens in lenses.items()}
    steered |= {f"unrouted_{name}": lens.unrouted for name, lens in lenses.items()}
    finals = dict(steered)
    if len(set(sheet.phrases)) <= max(len(policy.questions), len(cases)):  # else it doubles the run
        finals["contextual_calibration"] = baselines.contextual_calibration(session, sheet)
    if len(set(sheet.patients)) >= MIN_PATIENTS:
        held_out = calibration.cross_fitted(sheet, calibration.by_patient(sheet))
        if sheet.tokens.two_sided:
            finals["fitted_bias"] = held_out["bias"]
        if "readout" in held_out:
            finals["fitted_readout"] = held_out["readout"]
    methods = {name: _entry(sheet, gold, final) for name, final in finals.items()}
    commonest = {name: mode(sheet.labels[names == name]) for name in set(names)}
    methods["majority"] = gold.score(np.array([commonest[name] for name in names])).model_dump()

    trials = _trials(sheet)
    for name, answers in altas_study.protocols(trials, gold, policy.altas).items():
        methods[name] = gold.score(answers).model_dump()
    for name in baselines.SYSTEM_SENTENCES if "prompts" in wanted else ():
        other = baselines.with_system_sentence(session, policy, cases, name)
        methods[name] = _entry(other, gold, other.final)
    if "chain-of-thought" in wanted:
        other = baselines.chain_of_thought(session, policy, cases, reasoning_tokens)
        methods["chain_of_thought"] = _entry(other, gold, other.final)

    def staged(among: Mask) -> Fields:
        return {"baseline": _entry(sheet, gold, sheet.final, among)} | {
            stage: _entry(sheet, gold, final, among, held=False) for stage, final in stages.items()
        }

    return staged(np.ones(len(names), dtype=bool)) | {
        "questions": {name: staged(names == name) for name in dict.fromkeys(names.tolist())},
        "review": sheet.review(decisions).model_dump(),
        "probes": trust.probes(decisions),
        "evidence": trust.evidence(session, sheet, cases, decisions),
        "methods": methods,
        "constant_bias": [
            {"bias": bias} | gold.tally(sheet.held(sheet.tokens.shift(sheet.final, bias)))
            for bias in (BIASES if sheet.tokens.two_sided else ())
        ],
        "activation": _activation(session, sheet, gold, cases, steered)
        if "activation" in wanted
        else None,
        "tgs": {name: lens.study() for name, lens in lenses.items()},
        "paper_scoring": as_the_paper_scores(sheet, steered),
        "altas": altas_study.study(trials, gold, policy.altas, [case.item for case in cases]),
    }


def _stages(sheet: Sheet, decisions: Sequence[Decision]) -> dict[str, Floats]:
    """The final logits of the service's three answers, under the policy as it stands."""
    readings = [(made.rule.decider, own.logits) for made in decisions for own in made.readings]
    return {
        "original": sheet.final,
        "corrected": np.array([logits["tgs"] for _, logits in readings]),
        "released": np.array([logits[decider] for decider, logits in readings]),
    }


def _entry(
    sheet: Sheet, gold: Gold, final: Floats, among: Mask | None = None, held: bool = True
) -> Fields:
    chosen = np.ones(len(sheet.labels), dtype=bool) if among is None else among
    final = sheet.hold(final) if held else final
    evidence = gold.among(chosen).score(sheet.answers(final)[chosen]).model_dump()
    return evidence | {"inconsistency": inconsistency(sheet.probed(final)[:, chosen])}


def _trials(sheet: Sheet) -> altas_study.Trials:
    settings = sheet.policy.altas
    rows = sheet.deciding(sheet.final)
    return altas_study.Trials(
        sheet.held(sheet.final),
        sheet.held(altas.corrected(sheet.logits, None, settings)),
        sheet.held(altas.corrected(sheet.logits, sheet.scores("entropy"), settings)),
        sheet.tags,
        *(sheet.scores(name)[rows] for name in ("entropy", "r2", "r2_top")),
    )


def _activation(
    session: Session, sheet: Sheet, gold: Gold, cases: Sequence[Case], steered: dict[str, Floats]
) -> Fields:
    """Trained on 30% of the patients; these and TGS are then scored on the other 70%."""
    training = training_patients(sheet.patients.max() + 1, seed=0)[sheet.patients]
    pairs = activation.contrastive_pairs(sheet, training)
    settings: list[tuple[dict[str, Any], Floats]] = []
    if len(pairs) >= activation.MIN_PAIRS:
        settings = [({"method": name}, final) for name, final in steered.items() if "tgs" in name]
        settings += activation.activation_steering(session, sheet, cases, training, pairs)
    rows = [setting | _entry(sheet, gold, final, ~training) for setting, final in settings]
    return {"pairs": len(pairs), "methods": rows}
