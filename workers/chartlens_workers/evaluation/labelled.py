"""Labelled notes through the model, once: trajectories can be kept in a cache file."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from chartlens.decision.calibration import Example
from chartlens.decision.trajectory import Trajectory
from chartlens.errors import InputError, TamperedError
from chartlens.intake.records import Note, Patient
from chartlens.policy.schema import Policy
from chartlens.vault.cipher import Key
from chartlens.vault.keyring import private_opener
from chartlens_workers.reader import Reader


def labelled_notes(records: Iterable[Note | Patient], policy: Policy) -> list[Note]:
    """A measurement that left out bad rows would mislead, so any bad row stops it."""
    notes = [note for note in records if isinstance(note, Note) and (note.labels or note.error)]
    options = [option.label for option in policy.options]
    for note in notes:
        if note.error or not note.text.strip():
            raise InputError(f"{note.place}: {note.error or 'a labelled note has no text'}")
        for question, label in note.labels.items():
            if question not in policy.questions:
                raise InputError(
                    f"{note.place}: the policy has no question {question!r}; "
                    "add it, or give --questions"
                )
            if label not in options:
                raise InputError(
                    f"{note.place}: the label of {question!r} is not one of {', '.join(options)}"
                )
    if not notes:
        raise InputError('no note has labels; add a field such as "labels": {"asthma": "yes"}')
    return notes


class TrajectoryCache:
    """One encrypted line for each note and question, appended as it is read."""

    def __init__(self, path: Path, key: Key) -> None:
        self._path, self._key = path, key
        self._found: dict[str, list[dict[str, object]]] = {}
        for line in path.read_text().splitlines() if path.exists() else ():
            with suppress(ValueError, TamperedError):  # cut off by an interruption: read again
                self._found |= key.unseal(bytes.fromhex(line), "cached trajectories")

    def get(self, fingerprint: bytes) -> list[Trajectory]:
        return [Trajectory.unpack(fields) for fields in self._found.get(fingerprint.hex(), [])]

    def put(self, fingerprint: bytes, trajectories: list[Trajectory]) -> None:
        line = {fingerprint.hex(): [trajectory.pack() for trajectory in trajectories]}
        with open(self._path, "a", opener=private_opener) as file:
            file.write(f"\n{self._key.seal(line, 'cached trajectories').hex()}")


def read_examples(
    notes: Iterable[Note], policy: Policy, reader: Reader, cache: TrajectoryCache | None
) -> Iterator[Example]:
    for note in notes:
        prompts = reader.prompts(policy, note.text, note.date, note.labels)
        fingerprints = reader.fingerprints(prompts)
        known = {
            q: found for q, mark in fingerprints.items() if cache and (found := cache.get(mark))
        }
        for question, trajectories in reader.read(prompts, known).items():
            if cache and question not in known:
                cache.put(fingerprints[question], trajectories)
            yield Example(str(note.patient), question, note.labels[question], trajectories)
