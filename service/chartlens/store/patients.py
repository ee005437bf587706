"""Patients: a random surrogate and a key each, found by a keyed HMAC of any identifier.

A merge moves no data. The merged patient keeps its rows and key, and points at the same person.
"""

import datetime as dt
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Literal
from uuid import UUID, uuid4

from sqlalchemy import Row, select, update

from chartlens.intake.records import Note, Patient, PatientId

from .database import Transaction
from .tables import marks, patient_identifiers, patients

Mark = Literal["opt_out", "hold", "erased"]


@dataclass(frozen=True)
class Person:
    name: str  # the identifier that results show
    sex: str | None = None
    birth_date: str | None = None

    def completed_by(self, other: "Person") -> "Person":
        return Person(self.name, self.sex or other.sex, self.birth_date or other.birth_date)


def age_on(date: dt.date, born: dt.date) -> int:
    return date.year - born.year - ((date.month, date.day) < (born.month, born.day))


def register(
    tx: Transaction, records: Sequence[Note | Patient]
) -> tuple[dict[PatientId, UUID], list[tuple[UUID, UUID]]]:
    """Each identifier's patient, made if new; and the (survivor, merged) pairs that this caused."""
    claims = [(record, ids) for record in records if (ids := identifiers_of(record))]
    macs = {i: _mac(tx, i) for i in {i for _, ids in claims for i in ids}}
    stored = _find(tx, macs.values())
    patient_of = {i: stored[mac] for i, mac in macs.items() if mac in stored}
    person_of = person_ids(tx, patient_of.values())
    before = _unseal(tx, person_of.values())
    people = dict(before)
    merged: dict[UUID, UUID] = {}

    def survivor(patient: UUID) -> UUID:
        person = person_of.get(patient, patient)
        while person in merged:
            person = merged[person]
        return person

    for record, ids in claims:
        known = dict.fromkeys(survivor(patient_of[i]) for i in ids if i in patient_of)
        first, *others = known or [uuid4()]
        stated = Person(str(ids[0]), record.sex, str(record.birth_date or "") or None)
        person = people.get(first, stated)
        for other in others:
            merged[other] = first
            person = person.completed_by(people[other])
        if isinstance(record, Patient) and not record.renames:
            stated = replace(stated, name=person.name)
        # A patient record outranks what a note says in passing.
        people[first] = (
            stated.completed_by(person)
            if isinstance(record, Patient)
            else person.completed_by(stated)
        )
        for identifier in ids:
            patient_of.setdefault(identifier, first)

    _save(tx, people, before)
    tx.load_keys(patient_of.values())
    tx.insert(
        patient_identifiers,
        [
            {
                "identifier_mac": macs[identifier],
                "patient_id": patient,
                "sealed": tx.key(patient).seal(identifier, "patient identifier"),
            }
            for identifier, patient in patient_of.items()
            if macs[identifier] not in stored
        ],
    )
    for loser in merged:
        move = update(patients).where(patients.c.person_id == loser)
        tx.execute(move.values(person_id=survivor(loser)))
    return patient_of, [(survivor(loser), loser) for loser in merged]


def people_of(tx: Transaction, patient_ids: Iterable[UUID]) -> dict[UUID, Person]:
    """Who each patient is after merges. Ids that are no patient's are left out."""
    person_of = person_ids(tx, set(patient_ids))
    people = _unseal(tx, person_of.values())
    return {patient: people[person] for patient, person in person_of.items()}


def same_people(tx: Transaction, patient_ids: Iterable[UUID]) -> dict[UUID, list[UUID]]:
    """Each patient, with all that were merged with it."""
    own, found = patients.alias(), dict[UUID, list[UUID]]()
    pairs = select(own.c.id, patients.c.id).join(patients, patients.c.person_id == own.c.person_id)
    for patient, other in tx.execute(pairs.where(tx.among(own.c.id, patient_ids))):
        found.setdefault(patient, []).append(other)
    return found


def named(tx: Transaction, name: str) -> list[UUID]:
    """The patients behind `id` or `authority|id`, with all that were merged with them."""
    found = _find(tx, macs_named(tx, name))
    return [patient for merged in same_people(tx, found.values()).values() for patient in merged]


def macs_named(tx: Transaction, name: str) -> list[bytes]:
    return [_mac(tx, spelling) for spelling in _spellings(name)]


def identifiers_named(tx: Transaction, names: Collection[str]) -> dict[str, PatientId]:
    """The spelling that is stored; for a new patient, the one split at the last bar."""
    stored = _find(tx, (mac for name in names for mac in macs_named(tx, name)))
    return {
        name: max(reversed(_spellings(name)), key=lambda one: _mac(tx, one) in stored)
        for name in names
    }


def marked(tx: Transaction, kind: Mark, among: Iterable[UUID] | None = None) -> set[UUID]:
    """The people who have this mark under any of their identifiers; by default, all of them."""
    known = patient_identifiers.c
    query = (
        select(patients.c.person_id)
        .join(patient_identifiers, known.patient_id == patients.c.id)
        .join(marks, marks.c.identifier_mac == known.identifier_mac)
    )
    if among is not None:
        query = query.where(tx.among(patients.c.person_id, among))
    return set(tx.execute(query.where(marks.c.kind == kind)).scalars())


def erased_among(tx: Transaction, identifiers: Iterable[PatientId]) -> set[PatientId]:
    erased = select(marks.c.identifier_mac).where(marks.c.kind == "erased")
    if not tx.execute(erased.limit(1)).first():
        return set()
    by_mac = {_mac(tx, identifier): identifier for identifier in identifiers}
    found = tx.execute(erased.where(tx.among(marks.c.identifier_mac, by_mac))).scalars()
    return {by_mac[mac] for mac in found}


def opened_person(tx: Transaction, row: Row[Any]) -> Person:
    return Person(**tx.key(row.id).unseal(row.sealed, "patient"))


def _spellings(name: str) -> list[PatientId]:
    bars = (at for at, character in enumerate(name) if character == "|")
    return [PatientId("", name), *(PatientId(name[:at], name[at + 1 :]) for at in islice(bars, 8))]


def identifiers_of(record: Note | Patient) -> tuple[PatientId, ...]:
    if isinstance(record, Patient):
        return record.ids
    if record.patient is None:
        return ()
    return (record.patient,) if record.error else (record.patient, *record.aliases)


def _mac(tx: Transaction, identifier: PatientId) -> bytes:
    return tx.keyring.lookup.mac("patient", *identifier)


def _find(tx: Transaction, macs: Iterable[bytes]) -> dict[bytes, UUID]:
    columns = patient_identifiers.c
    query = select(columns.identifier_mac, columns.patient_id)
    return dict(tx.execute(query.where(tx.among(columns.identifier_mac, macs))).all())


def person_ids(tx: Transaction, patient_ids: Iterable[UUID]) -> dict[UUID, UUID]:
    query = select(patients.c.id, patients.c.person_id)
    return dict(tx.execute(query.where(tx.among(patients.c.id, patient_ids))).all())


def _unseal(tx: Transaction, person_ids: Iterable[UUID]) -> dict[UUID, Person]:
    ids = set(person_ids)
    tx.load_keys(ids)
    rows = tx.execute(select(patients).where(tx.among(patients.c.id, ids)))
    return {row.id: opened_person(tx, row) for row in rows}


def _save(tx: Transaction, people: dict[UUID, Person], before: dict[UUID, Person]) -> None:
    def sealed(patient: UUID) -> bytes:
        return tx.key(patient).seal(vars(people[patient]), "patient", pad=128)

    new = [patient for patient in people if patient not in before]
    tx.create_keys(new)
    tx.insert(
        patients,
        [{"id": i, "person_id": i, "created_at": tx.now, "sealed": sealed(i)} for i in new],
    )
    for patient, person in before.items():
        if people[patient] != person:
            change = update(patients).where(patients.c.id == patient)
            tx.execute(change.values(sealed=sealed(patient)))
