"""Neutral reading, probes and evidence, from a note to its result rows."""

import numpy as np

from benchmarks.swap import swap
from chartlens.policy.loading import with_questions
from chartlens.policy.schema import Policy
from chartlens_workers.reader import Reader
from tests.batches import POLICY, note, rows, screen

TEXT = "\n A 58-year-old woman came in. She sleeps well. Her gout flared in May. She smokes."


def changed(policy=POLICY, **settings):
    return Policy.model_validate(policy.model_dump() | settings)


def test_swapping_the_sex_words_changes_no_answer_unless_the_question_needs_them(store, reader):
    policy = with_questions(changed(probes={"share": 1}), {"a": "gout", "b": "a pregnancy"})
    notes = note("n1", TEXT, "p1"), note("n2", swap(TEXT), "p2")
    gout, pregnancy, his_gout, his_pregnancy = rows(
        store, screen(store, reader, *notes, policy=policy)
    )
    assert (
        abs(gout["score"] - his_gout["score"])
        < 1e-4
        < abs(pregnancy["score"] - his_pregnancy["score"])
    )
    probes = {probe["name"]: probe for probe in gout["probes"]}
    assert probes.keys() == {"sex_sentence", "sex", "age", "substances"}
    assert probes["sex"]["corrected_answers"].keys() == {"as_written", "other_sex"}
    assert probes["sex"]["margin_gap"] > 0
    assert "sex" not in {probe["name"] for probe in pregnancy["probes"]}


def test_many_questions_take_several_bounded_passes_and_read_the_same(reader):
    policy = with_questions(POLICY, {f"q{at}": f"{at} {'sore toes, ' * 8}" for at in range(100)})
    prompts, passes = reader.prompts(policy, "Has gout.", None), []
    embedding = reader.model.engine.model.get_input_embeddings()
    with embedding.register_forward_hook(lambda _, ids, __: passes.append(ids[0].numel())):
        read = reader.read(prompts.asked, prompts.answer_ids)
    assert len(passes) > 1 and max(passes) <= reader.model.engine.budget
    alone = reader.read({"q42": prompts.asked["q42"]}, prompts.answer_ids)
    np.testing.assert_allclose(
        *([t.logits for t in own["q42"]] for own in (read, alone)), atol=1e-3
    )


def test_a_seeded_twentieth_of_notes_is_probed_whatever_their_sex(reader):
    def probed(policy, change=str):
        texts = (change(f"She has had gout for {at} days.") for at in range(400))
        asked = (reader.prompts(policy, text, None).asked["gout"] for text in texts)
        return [at for at, own in enumerate(asked) if (0, "other_sex") in own.ids]

    assert 10 < len(chosen := probed(POLICY)) < 35
    assert chosen == probed(POLICY, swap) != probed(changed(probes={"seed": 1}))


def test_evidence_points_into_the_note_as_it_was_sent_also_when_readings_are_reused(
    store, small_folder
):
    reader, policy = Reader(str(small_folder), "float32"), changed(review={"margin": 99})
    for number, text in enumerate([TEXT, swap(TEXT)]):
        (row,) = rows(store, screen(store, reader, note(f"n{number}", text), policy=policy))
        start, end = row["evidence"][0]
        assert text[start:end][4:] == "gout flared in May."
        assert bool(row["reused_from"]) == (number == 1)
