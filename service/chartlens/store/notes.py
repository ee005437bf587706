"""Note versions and their text. Text has a key of its own, so that it can go before its answers."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any
from uuid import UUID, uuid4

from sqlalchemy import select, update

from chartlens.intake.life import Version, Withdrawal, withdrawals
from chartlens.intake.records import Note, NoteId
from chartlens.vault.cipher import Key, new_secret

from .database import Transaction
from .tables import note_replacements, note_texts, note_versions


class Ledger:
    """The versions of some notes, read once, added to in memory and written back by `save`.

    Note ids are scoped to their submitter, so that no sender can replace another's notes.
    """

    def __init__(self, tx: Transaction, submitter: str, ids: Iterable[NoteId]) -> None:
        self._tx = tx
        self._macs = {i: mac_of(tx, submitter, i) for i in set(ids)}
        self._versions: dict[bytes, dict[bytes, Version]] = defaultdict(dict)
        self._stored: dict[UUID, Withdrawal | None] = {}
        self._new: dict[UUID, dict[str, Any]] = {}
        self._texts: dict[UUID, tuple[UUID, str]] = {}
        self._replacements: list[dict[str, bytes]] = []
        self._seen_again: list[Version] = []

        wanted = tx.among(note_versions.c.note_mac, self._macs.values())
        rows = tx.execute(select(note_versions).where(wanted)).all()
        tx.load_keys(row.key_id for row in rows)
        for row in rows:
            fields = version_fields(tx, row)
            updated = fields["updated"] and datetime.fromisoformat(fields["updated"])
            self._stored[row.id] = row.withdrawn
            self._versions[row.note_mac][row.content_mac] = Version(
                row.id, row.key_id, fields["state"], updated, (row.arrived_at, row.arrived_position)
            )

    @property
    def stored_ids(self) -> Collection[UUID]:
        return self._stored.keys()

    def versions(self, note_id: NoteId) -> Collection[Version]:
        return self._versions[self._macs[note_id]].values()

    def find(self, note_id: NoteId, note: Note, key_id: UUID) -> UUID | None:
        """The version with exactly this content, if there is one."""
        versions = self._versions[self._macs[note_id]]
        twin = versions and versions.get(self._describe(note_id, note, key_id)[1])
        return twin.id if twin else None

    def add(self, note_id: NoteId, note: Note, key_id: UUID, position: int) -> UUID:
        """The id of this version, which is an earlier one's if nothing has changed."""
        key = self._tx.key(key_id)
        note_mac = self._macs[note_id]
        fields, content_mac = self._describe(note_id, note, key_id)
        arrived = (self._tx.now, position)
        known = self._versions[note_mac].get(content_mac)
        if known is None:
            version = Version(uuid4(), key_id, note.state, note.updated, arrived)
            self._new[version.id] = {
                "id": version.id,
                "note_mac": note_mac,
                "key_id": key_id,
                "content_mac": content_mac,
                "sealed": key.seal(fields, f"note version {version.id}"),
                "arrived_at": arrived[0],
                "arrived_position": position,
            }
        else:
            version = replace(known, arrived=arrived)
            if len(self._versions[note_mac]) > 1:  # alone, its arrival orders nothing
                self._seen_again.append(version)
        self._versions[note_mac][content_mac] = version
        return version.id

    def keep_text(self, version_id: UUID, patient_id: UUID, text: str) -> None:
        self._texts[version_id] = (patient_id, text)

    def replace(self, old: NoteId, new: NoteId) -> None:
        if old != new:
            self._replacements.append(
                {"replaced_mac": self._macs[old], "note_mac": self._macs[new]}
            )

    def save(self) -> tuple[dict[UUID, Withdrawal | None], list[Version]]:
        """Why each version is withdrawn, if it is; and the stored ones for which that changed."""
        tx, links = self._tx, note_replacements.c
        tx.insert_missing(note_replacements, self._replacements)
        linked = select(links.replaced_mac).where(tx.among(links.replaced_mac, self._versions))
        replaced = set(tx.execute(linked).scalars())
        outcome: dict[UUID, Withdrawal | None] = {}
        changed = []
        for note_mac, by_content in self._versions.items():
            versions = list(by_content.values())
            outcome |= withdrawals(versions, note_mac in replaced)
            changed += [
                v for v in versions if self._stored.get(v.id, outcome[v.id]) != outcome[v.id]
            ]
        tx.insert(note_versions, [row | {"withdrawn": outcome[i]} for i, row in self._new.items()])
        for version in (*changed, *self._seen_again):
            tx.execute(
                update(note_versions)
                .where(note_versions.c.id == version.id)
                .values(
                    withdrawn=outcome[version.id],
                    arrived_at=version.arrived[0],
                    arrived_position=version.arrived[1],
                )
            )
        self._save_texts([i for i in self._texts if not outcome[i]])
        return outcome, changed

    def _describe(self, note_id: NoteId, note: Note, key_id: UUID) -> tuple[dict[str, Any], bytes]:
        fields = {
            "source": note_id.source,
            "note_id": note_id.id,
            "state": note.state,
            "date": note.date,
            "updated": note.updated,
            "restricted": note.restricted,
        }
        return fields, self._tx.key(key_id).mac("version", note.text, *map(str, fields.values()))

    def _save_texts(self, version_ids: list[UUID]) -> None:
        tx, column = self._tx, note_texts.c.version_id
        earlier = tx.among(column, (i for i in version_ids if i in self._stored))
        present = set(tx.execute(select(column).where(earlier)).scalars())
        rows = []
        for version_id in version_ids:
            if version_id not in present:
                patient_id, text = self._texts[version_id]
                secret, context = new_secret(), f"note text {version_id}"
                rows.append(
                    {
                        "version_id": version_id,
                        "kept_at": tx.now,
                        "wrapped_key": tx.key(patient_id).encrypt(secret, context),
                        "sealed": Key(secret).encrypt(text.encode(), context),
                    }
                )
        tx.insert(note_texts, rows)


def texts_of(tx: Transaction, patients: Mapping[UUID, UUID]) -> dict[UUID, str]:
    """`patients` are by version. A version whose text is not kept is left out."""
    tx.load_keys(patients.values())
    found = {}
    for row in tx.execute(select(note_texts).where(tx.among(note_texts.c.version_id, patients))):
        context = f"note text {row.version_id}"
        key = Key(tx.key(patients[row.version_id]).decrypt(row.wrapped_key, context))
        found[row.version_id] = key.decrypt(row.sealed, context).decode()
    return found


def version_fields(tx: Transaction, row: Any) -> dict[str, Any]:
    """Its `source`, `note_id`, `state`, `date`, `updated` and `restricted`."""
    fields: dict[str, Any] = tx.key(row.key_id).unseal(row.sealed, f"note version {row.id}")
    return fields


def mac_of(tx: Transaction, submitter: str, note_id: NoteId) -> bytes:
    return tx.keyring.lookup.mac("note", submitter, *note_id)
