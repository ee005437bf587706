from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import pytest
from sqlalchemy import func, select, text
from sqlalchemy.exc import OperationalError

from chartlens.jobs import work
from chartlens.jobs.batches import cancel_batch
from chartlens.jobs.embedded import file_batch, local_actor
from chartlens.jobs.status import batch_status
from chartlens.policy.loading import with_questions
from chartlens.policy.settings import WindowSettings
from chartlens.store import queue
from chartlens.store.tables import answers
from tests.batches import LEASE, POLICY, drain, note, rows, screen


def counts(store, batch):
    return batch_status(store, local_actor(), batch)["counts"]


def claim(store, most=1, lease=LEASE):
    with store.write() as tx:
        return queue.claim(tx, lease, most)


def abandon(store):
    """A worker that claims a note and is never heard from again."""
    held = claim(store, lease=timedelta(0))
    with store.write() as tx:
        assert queue.rescue(tx) == 1
    return held


def test_no_two_workers_get_the_same_note(store):
    file_batch(store, POLICY, [note(f"n{at}") for at in range(40)])
    with ThreadPoolExecutor(4) as pool:
        claims = list(pool.map(lambda _: claim(store, 3), range(20)))
    ids = [entry.id for held in claims if held for entry in held.entries]
    assert len(ids) == len(set(ids)) == 40


def test_a_lapsed_lease_is_rescued_and_its_old_holder_can_write_nothing(store, reader):
    batch = file_batch(store, POLICY, [note()])
    stale = abandon(store)
    drain(store, reader)
    work.set_aside(store, stale, "crashed", None)
    assert [row["status"] for row in rows(store, batch)] == ["ok"]


def test_a_note_that_keeps_killing_its_worker_fails_alone(store, reader):
    batch = file_batch(store, POLICY, [note(), note("n2")])
    for _ in range(queue.MAX_ATTEMPTS):
        abandon(store)
    drain(store, reader)
    first, second = rows(store, batch)
    assert ("every attempt" in first["reason"], second["status"]) == (True, "ok")


@pytest.mark.parametrize("event", ["cancelled", "retracted"])
def test_what_happens_during_the_forward_pass_holds(store, reader, event):
    batch = file_batch(store, POLICY, [note()])

    def meanwhile(*_):
        if event == "cancelled":
            cancel_batch(store, local_actor(), batch)
        else:
            file_batch(store, POLICY, [note(text="", state="retracted")])

    with reader.model.engine.model.model.register_forward_hook(meanwhile):
        drain(store, reader)
    (row,) = rows(store, batch)
    assert (row["question"], event in row["reason"]) == (None, True)


def test_there_is_no_answer_without_its_audit_record(store, reader):
    batch = file_batch(store, POLICY, [note()])
    with store.write() as tx:
        tx.execute(text("ALTER TABLE audit_decisions RENAME COLUMN lines TO broken"))
    with suppress(OperationalError):  # SQLite's word for a missing column
        drain(store, reader)
    with store.read() as tx:
        assert tx.execute(select(func.count()).select_from(answers)).scalar() == 0
    found = counts(store, batch)  # PostgreSQL's error counts as an attempt, and SQLite's does not
    assert (found["answered"], found["pending" if store.embedded else "failed"]) == (0, 1)


def test_an_urgent_batch_overtakes_a_backfill(store):
    ids = [
        file_batch(store, POLICY, [note(p)], priority=p) for p in ("backfill", "normal", "urgent")
    ]
    assert [entry.batch_id for entry in claim(store, 3).entries] == ids[::-1]


def test_a_fault_in_a_group_of_notes_costs_only_the_note_that_causes_it(store, reader):
    notes = [note(f"n{at}", f"Gout for {at} days.") for at in range(12)]
    batch = file_batch(store, POLICY, [*notes[:6], note("bad", "Has a zebra."), *notes[6:]])
    zebra, sizes = reader.model.chat.text_ids(" zebra")[-1], []

    def choke(_, ids, __):
        if zebra in ids[0]:
            sizes.append(ids[0].numel())
            raise RuntimeError

    with reader.model.engine.model.get_input_embeddings().register_forward_hook(choke):
        drain(store, reader)
    assert [row["note_id"] for row in rows(store, batch) if row["status"] != "ok"] == ["bad"]
    assert len(sizes) == queue.MAX_ATTEMPTS and sizes[0] > sizes[1] == sizes[2]


def test_a_new_question_computes_only_itself_and_an_unchanged_note_nothing(store, reader):
    more = with_questions(POLICY, {"toes": "gout", "asthma": "asthma"})
    screen(store, reader, note())
    read = []
    embedding = reader.model.engine.model.get_input_embeddings()
    with embedding.register_forward_hook(lambda _, ids, __: read.extend(ids[0][0].tolist())):
        screen(store, reader, note(), policy=more)
        text = reader.model.chat.decode(read)
        screen(store, reader, note(), policy=more)
    assert (text.count("asthma"), text.count("gout"), text.count("Has")) == (3, 1, 1)
    assert reader.model.chat.decode(read) == text and "abstract medical charts" not in text


def test_a_long_note_is_read_whole_in_recorded_windows(store, reader):
    policy = type(POLICY)(**POLICY.model_dump() | {"window": WindowSettings(tokens=64, overlap=8)})
    long = " ".join(f"Day {day} was quiet." for day in range(40))
    (row,) = rows(store, screen(store, reader, note(text=long), policy=policy))
    plain = [reading for reading in row["readings"] if reading["variant"] == "plain"]
    assert len(plain) == len(row["readings"]) / 3 > 3
    assert (plain[0]["span"][0], plain[-1]["span"][1]) == (0, len(long))
    assert row["score"] == max(reading["margins"][-1] for reading in plain)
