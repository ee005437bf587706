"""Batches made in this process, with no API: the operating-system user is the actor."""

import getpass
from collections.abc import Iterable, Iterator
from typing import Any, get_args
from uuid import UUID, uuid4

from chartlens.actors import EVERY_COHORT, Actor, Role
from chartlens.intake.records import Note, Patient
from chartlens.policy.schema import Policy
from chartlens.store.database import Store
from chartlens.store.patients import people_of
from chartlens.store.queue import Priority

from .batches import BatchRequest, create_batch
from .parts import CHUNK, PART_STRIDE, store_part
from .results import described_entries


def local_actor() -> Actor:
    """The brackets keep it apart from every token's name."""
    return Actor(f"({getpass.getuser()})", frozenset(get_args(Role)), frozenset({EVERY_COHORT}))


def file_batch(
    store: Store, policy: Policy, records: Iterable[Note | Patient], priority: Priority = "normal"
) -> UUID:
    with store.write() as tx:
        request = BatchRequest(reference=uuid4().hex, policy=policy.name, priority=priority)
        batch, _ = create_batch(tx, local_actor(), request, policy)
        store_part(tx, batch, 1, b"", records)
    batch_id: UUID = batch.id
    return batch_id


def note_rows(
    store: Store, batch_id: UUID, records: list[Note | Patient]
) -> Iterator[dict[str, Any]]:
    """What became of each of the `records` that `file_batch` was given, with its text."""
    after = 0
    with store.read() as tx:
        while page := described_entries(tx, batch_id, after, CHUNK):
            people = people_of(tx, (entry.key_id for entry, _ in page))
            for entry, subject in page:
                note = records[entry.position - PART_STRIDE]
                person = people.get(entry.key_id)
                assert isinstance(note, Note)
                known = {"sex": person.sex, "birth_date": person.birth_date} if person else {}
                yield (
                    subject
                    | known
                    | {"text": None if note.restricted and entry.cause else note.text}
                )
            after = page[-1][0].position
            tx.forget_keys()
