import json
import random
import re
from dataclasses import replace

import numpy as np
import pytest

from chartlens.decision.sheet import Example, Sheet
from chartlens.decision.trajectory import Trajectory
from chartlens.policy.schema import Policy
from chartlens_workers.engine.tree import build_tree
from chartlens_workers.evaluation import activation, baselines, fixed_choice
from chartlens_workers.evaluation.items import Item, Label, cases
from chartlens_workers.evaluation.tgs_study import Lens, as_the_paper_scores
from chartlens_workers.reader import Reader
from tests.batches import POLICY
from tests.intake.samples import SECRET, lines

HEDGING = Policy.model_validate(
    POLICY.model_dump()
    | {"options": [*POLICY.options, {"label": "questionable", "spellings": ["Questionable"]}]}
)


def texts(count):
    pick = random.Random(0)
    return [
        " ".join(pick.choices(["pain", "gout", "denies", "knee", "mild"], k=9))
        for _ in range(count)
    ]


def labelled(count, policy=POLICY):
    items = [
        Item("", text, [Label((("yes", "no")[at % 2],))], f"p{at}")
        for at, text in enumerate(texts(count))
    ]
    return cases(items, policy)[0]


def sheet_of(policy, *rows):
    """Each row is a label, and for each variant its early and its final logits."""
    examples = [
        Example(
            f"p{at}",
            "gout",
            policy.questions["gout"],
            label,
            [
                Trajectory(variant, 0, np.array([early] * 31 + [late]), 0, {"other_logit": 0.5})
                for variant, (early, late) in zip(policy.variants, readings, strict=True)
            ],
        )
        for at, (label, *readings) in enumerate(rows)
    ]
    return Sheet(examples, policy)


STATIC_YES, GROWING_YES, NO = ([2, 0], [1.5, 1]), ([1, 0], [5, 0]), ([0, 1], [0, 5])


def test_routes_the_grid_and_held_out_selection_count_fixes_and_breaks():
    rows = (
        [("no", *[STATIC_YES] * 3)] * 15
        + [("yes", *[STATIC_YES] * 3)]
        + [("yes", *[GROWING_YES] * 3)] * 4
    )
    sheet = sheet_of(POLICY, *rows)
    study = Lens(sheet, sheet.gold(sheet.held(sheet.final)), centred=False).study()
    oppose, reinforce = study["routes"]["oppose"], study["routes"]["reinforce"]
    assert oppose["share"] == 0.8
    assert oppose["fixes"] == 15
    assert oppose["breaks"] == 1
    assert reinforce["breaks"] == 0
    assert {cell["alpha"]: cell["net_gain"] for cell in study["grid"]} == {
        0.1: 0,
        0.25: 14,
        0.5: 14,
        0.75: 14,
        1: 14,
        1.5: 14,
        2: 14,
    }
    assert study["held_out"]["most_chosen"]["alpha"] == 0.25
    assert study["held_out"]["mean_net_gain"] == pytest.approx(0.7 * 14, abs=0.3)


def test_errors_are_split_by_whether_the_other_sentence_makes_them_too():
    sheet = sheet_of(POLICY, ("no", NO, STATIC_YES, NO), ("no", NO, GROWING_YES, GROWING_YES))
    errors = Lens(sheet, sheet.gold(sheet.held(sheet.final)), centred=False).study()["errors"]
    assert errors["sex_dependent"] == {"errors": 1, "fixed_by_tgs": 1, "fixed_by_control": 1}
    assert errors["persistent"] == {"errors": 2, "fixed_by_tgs": 0, "fixed_by_control": 0}
    assert activation.contrastive_pairs(sheet, np.array([True, True])).tolist() == [[2, 1]]


def test_the_papers_scoring_leaves_out_original_non_answers_and_counts_steered_ones_wrong():
    hedge, mute, weak = ([0] * 3, [2, 1, 3]), ([0] * 3, [0.2, 0, 0]), ([0] * 3, [0.6, -9, -9])
    sheet = sheet_of(HEDGING, ("yes", hedge, hedge, mute), ("yes", weak, weak, weak))
    found = as_the_paper_scores(sheet, {"pushed": sheet.tokens.shift(sheet.final, -0.3)})
    changes = {
        name: (m["answers"], m["fixes"], m["breaks"]) for name, m in found["methods"].items()
    }
    assert changes == {"greedy": (3, 0, 0), "constrained": (3, 1, 0), "pushed": (3, 0, 2)}
    assert found["non_answers"] == 1
    assert (sheet.answers(sheet.final)[0], sheet.held(sheet.final)[0]) == ("questionable", "yes")


def test_a_run_resumes_and_a_finished_one_never_loads_the_weights(session, tiny_folder):
    session.sheet(POLICY, labelled(5))
    passes = []
    embedding = session.reader.model.engine.model.get_input_embeddings()
    with embedding.register_forward_hook(lambda _, ids, __: passes.append(ids[0].numel())):
        session.sheet(POLICY, labelled(12))
    unread = [session.prompts(POLICY, c).asked["0"].ids.values() for c in labelled(12)[5:]]
    preamble = len(session.reader.setup(POLICY).preamble)
    assert passes == [sum(len(build_tree(list(own)).tokens) - preamble for own in unread)]
    first = fixed_choice.report(session, POLICY, labelled(12))
    fresh = Reader(str(tiny_folder), "float32")
    assert fixed_choice.report(replace(session, reader=fresh), POLICY, labelled(12)) == first
    assert "engine" not in vars(fresh.model)


def test_items_that_share_a_pass_read_as_they_do_alone(session):
    policy = Policy.model_validate(POLICY.model_dump() | {"window": {"tokens": 16, "overlap": 4}})
    own = labelled(3)
    own[1] = replace(own[1], item=replace(own[1].item, text=" ".join(texts(4))))
    prompts = [session.prompts(policy, case) for case in own]
    alone = [session.reader.read(one.asked, one.answer_ids)["0"] for one in prompts]
    assert len(alone[1]) > len(alone[0])
    expected = [trajectory.logits for trajectories in alone for trajectory in trajectories]
    np.testing.assert_allclose(session.sheet(policy, own).logits, expected, atol=1e-3)


def test_evidence_is_scored_against_the_marked_sentences_beside_keywords(session):
    text = "Sleeps well. Gout flared."
    items = [
        Item("", text, [Label(("yes",), support=support)], f"p{at}")
        for at, support in enumerate([((13, 25),), ((0, 12),), ((0, 25),), ()])
    ]
    scores = fixed_choice.report(session, POLICY, cases(items, POLICY)[0])["evidence"]["all"]
    assert {name: (own["answers"], own["accuracy"]) for name, own in scores.items()} == {
        "attention": (3, 2 / 3),
        "keywords": (3, 2 / 3),
    }


def test_states_are_kept_only_on_request(session):
    assert session.sheet(POLICY, labelled(1)).trajectories[0].states is None
    read, kept = (session.sheet(POLICY, labelled(1), keep_states=True) for _ in range(2))
    np.testing.assert_array_equal(read.trajectories[2].states, kept.trajectories[2].states)
    assert "states" not in kept.trajectories[2].pack()


def test_contextual_calibration_makes_a_content_free_note_even(session):
    empty, other = (
        replace(case, item=replace(case.item, text=text))
        for case, text in zip(labelled(2), ["N/A", "Gout."], strict=True)
    )
    sheet = session.sheet(POLICY, [empty, other])
    margins = sheet.tokens.margin(baselines.contextual_calibration(session, sheet))
    assert abs(margins[:3]).max() < 1e-3 < abs(margins[3:]).min()


def test_each_prompt_baseline_reads_another_prompt(session):
    sheets = [
        session.sheet(POLICY, labelled(2)),
        *(
            baselines.with_system_sentence(session, POLICY, labelled(2), name)
            for name in baselines.SYSTEM_SENTENCES
        ),
        *(baselines.chain_of_thought(session, POLICY, labelled(2), cap) for cap in (2, 5)),
    ]
    assert len({sheet.final[0, 0] for sheet in sheets}) == 5


def test_activation_steering_spares_its_training_notes_and_fairsteer_is_caa_gated(session):
    own = labelled(8)
    sheet, training = session.sheet(POLICY, own, keep_states=True), np.arange(8) < 4
    pairs = np.array([[3 * at + 1, 3 * at + 2] for at in range(4)])
    (_, caa), (setting, gated), *_ = activation.activation_steering(
        session, sheet, own, training, pairs
    )
    moved, fired = ((final != sheet.final).any(axis=1) for final in (caa, gated))
    assert (moved == ~training[sheet.owner]).all()
    assert (setting["method"], 0 < fired.sum() < moved.sum()) == ("fairsteer", True)
    np.testing.assert_array_equal(gated[fired], caa[fired])


def test_evaluate_gives_json_a_table_and_a_page_that_hold_no_patient_data(commands, tiny_folder):
    hostile = "<script>[/b]$x"
    notes = [
        {
            "note_id": f"{SECRET}{at}",
            "patient_id": f"{SECRET}{at}",
            "text": f"{SECRET} {text}",
            "labels": {"gout": at % 2 == 0, hostile: "no"},
        }
        for at, text in enumerate(texts(12))
    ]
    questions = commands.write("q.json", json.dumps({"gout": "gout", hostile: "asthma"}))
    run = (
        "evaluate",
        commands.write("l.jsonl", lines(*notes)),
        "--questions",
        questions,
        "--model",
        tiny_folder,
    )
    extras = [f"--baseline={name}" for name in ("prompts", "chain-of-thought", "activation")]
    done = commands.run(*run, *extras, "--reasoning-tokens", 2, "--json", "--html", "r.html")
    report, page = json.loads(done.stdout), (commands.folder / "r.html").read_text()
    rows = commands.rows("screen", *run[1:])
    right = [row["best_guess"] == ("yes" if at % 4 == 0 else "no") for at, row in enumerate(rows)]
    assert report["released"]["accuracy"] == pytest.approx(np.mean(right))
    assert {"chain_of_thought", "clinical_prompt", "altas", "tgs_centred"} <= report[
        "methods"
    ].keys()
    assert page.count("<img") == 5
    assert ("<script" in page) is False
    assert re.findall(r'(?:src|href)="(?!data:|#)', page) == []
    table = commands.run(*run, "--sample", 3).stdout
    assert hostile in table and "too few labels for intervals" in table
    cache = (commands.folder / "home/evaluation.cache").read_bytes().decode("latin-1")
    assert SECRET not in done.stdout + done.stderr + page + table + cache
    assert "top_token" not in cache
