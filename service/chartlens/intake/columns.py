"""Which column of a table holds what."""

import re
from collections.abc import Collection, Iterable, Sequence

from chartlens.errors import InputError
from chartlens.intake.records import ReadOptions

REQUIRED = ("note_id", "patient_id", "text")

# Where a table has several of a field's names, the earliest here is taken.
NAMES = {
    "note_id": "note_id document_id doc_id report_id row_id id",
    "patient_id": "patient_id person_id subject_id pat_id mrn pat_mrn_id patient_mrn patient",
    "text": "text note_text report_text document_text note_body note body",
    "date": "date note_date note_datetime chartdate charttime service_date date_of_service "
    "document_date report_date contact_date encounter_date visit_date",
    "sex": "sex gender patient_sex gender_concept_id",
    "birth_date": "birth_date date_of_birth dob birth_datetime",
    "status": "note_status doc_status document_status status",
    "line": "line line_number line_num line_no note_line",
    "updated": "updated updated_at last_updated last_modified storetime",
    "labels": "labels",
    "weights": "label_weights",
    "replaces": "replaces",
    "restricted": "restricted confidentiality sensitive sensitive_yn",
    "is_error": "is_error",
}


def _plain(name: object) -> str:
    return re.sub(r"[\W_]+", "", str(name)).casefold()


_PLAIN_NAMES = {field: [_plain(name) for name in names.split()] for field, names in NAMES.items()}


def locate(header: Sequence[object], options: ReadOptions) -> dict[str, int]:
    """The position of each field that `header` names, whatever its case and punctuation."""
    plain = ["" if cell is None else _plain(cell) for cell in header]
    chosen: dict[str, str] = {field: _plain(name) for field, name in options.columns.items()}
    positions = {}
    for field, known in _PLAIN_NAMES.items():
        names = [chosen[field]] if field in chosen else known
        for name in names:
            if name and name in plain and (field in chosen or name not in chosen.values()):
                positions[field] = plain.index(name)
                break
    if not absent(positions, options):
        for field, at in positions.items():
            if plain.count(plain[at]) > 1:
                raise InputError(f"two columns have the name for {field}; rename one of them")
    return positions


def absent(found: Collection[str], options: ReadOptions) -> list[str]:
    """The fields that a table needs, or that the user named, and that it lacks."""
    named = (field for field, name in options.columns.items() if name)
    return [field for field in dict.fromkeys((*REQUIRED, *named)) if field not in found]


class NoHeaderError(InputError):
    """Never lists the columns that were seen: without a header, they are a patient's row."""

    def __init__(self, missing: Sequence[str]) -> None:
        self.is_table = sum(field in missing for field in REQUIRED) < 2
        way_out = f"name the column with --column {missing[0]}=NAME"
        if all(field in missing for field in REQUIRED):
            super().__init__(
                "the format is unknown, or no header row names the columns note_id, patient_id "
                f"and text; send a table, FHIR JSON, HL7 v2 or C-CDA, or {way_out}"
            )
        else:
            super().__init__(f"there is no column for {' or '.join(missing)}; {way_out}")


def find_header(
    candidates: Iterable[Sequence[object]], options: ReadOptions
) -> tuple[int, dict[str, int]]:
    """The index of the first candidate that is a whole header, and its fields' positions."""
    fewest = absent((), options)
    for index, cells in enumerate(candidates):
        positions = locate(cells, options)
        missing = absent(positions, options)
        if not missing:
            return index, positions
        fewest = min(fewest, missing, key=len)
    raise NoHeaderError(fewest)
