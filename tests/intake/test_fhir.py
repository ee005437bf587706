import datetime as dt
import json

import pytest

from chartlens.intake.attachments import resolve
from chartlens.intake.records import Binary
from tests.intake.samples import OID, SECRET, attachment, b64, cda, document, lines, one, pdf, read


def bundle(*entries):
    return json.dumps({"resourceType": "Bundle", "entry": list(entries)}, indent=1)


def identifier(kind, system, value):
    return {"type": {"coding": [{"code": kind}]}, "system": system, "value": value}


def linked(url):
    return document(content=[{"attachment": {"url": url}}])


def test_a_document_reference_becomes_a_note():
    meta = {"lastUpdated": "2024-03-06T00:00:00Z"}
    note = one(lines(document(date="2024-03-05T23:00:00-05:00", meta=meta)))
    assert (note.id, note.patient) == (("DocumentReference", "d1"), ("", "p1"))
    assert (note.text, note.date) == ("No asthma.", dt.date(2024, 3, 5))
    assert note.updated == dt.datetime(2024, 3, 6, tzinfo=dt.UTC)


def test_a_report_gives_its_presented_form_or_else_its_conclusion():
    report = document(resourceType="DiagnosticReport", content=None, conclusion="Clear.")
    full = report | {"presentedForm": [attachment("Lungs are clear.")["attachment"]]}
    assert [note.text for note in read(lines(report, full))] == ["Clear.", "Lungs are clear."]


@pytest.mark.parametrize(
    ("fields", "state"),
    [
        ({"status": "superseded"}, "superseded"),
        ({"docStatus": "preliminary"}, "preliminary"),
        ({"docStatus": "amended"}, "amended"),
        ({"status": "superseded", "docStatus": "entered-in-error"}, "retracted"),
        ({"status": "entered-in-error", "subject": None, "content": 5}, "retracted"),
    ],
)
def test_statuses_are_reported_and_a_retraction_never_fails(fields, state):
    note = one(lines(document(**fields)))
    assert (note.state, note.error) == (state, None)


def test_a_deletion_in_a_bundle_is_a_retraction():
    note = one(bundle({"request": {"method": "DELETE", "url": "DocumentReference/d1"}}))
    assert (note.id, note.state) == (one(lines(document())).id, "retracted")


@pytest.mark.parametrize(("code", "count"), [("replaces", 1), ("appends", 0)])
def test_only_a_replacement_names_the_id_that_its_target_gets(code, count):
    target = {"reference": "https://ehr.example/fhir/DocumentReference/d1/_history/2"}
    later = document(id="d2", relatesTo=[{"code": code, "target": target}])
    old, new = read(lines(document(), later), source="north")
    assert new.replaces == (old.id,) * count


def test_restricted_labels_are_seen_wherever_they_sit():
    notes = read(
        lines(
            document(securityLabel=[{"coding": [{"code": "R"}]}]),
            document(meta={"security": [{"code": "V"}]}),
            document(cda(header='<confidentialityCode code="R"/>'), "application/xml"),
            document(securityLabel=[{"coding": [{"code": "N"}]}]),
        )
    )
    assert [note.restricted for note in notes] == [True, True, True, False]


def test_the_best_readable_attachment_is_taken():
    broken = {"attachment": {"contentType": "text/plain", "data": "!!"}}
    content = [attachment(pdf("pdf"), "application/pdf"), attachment("<p>html</p>", "text/html")]
    assert one(lines(document(content=[*content, broken]))).text == "html"


def test_a_binary_is_resolved_within_the_batch():
    binary = {"resourceType": "Binary", "id": "b1", "contentType": "text/plain", "data": b64("Hi")}
    note, found = read(lines(linked("https://ehr.example/Binary/b1"), binary))
    resolved = resolve(note, {found.key: found})
    assert (note.text, resolved.text, resolved.attachments) == ("", "Hi", ())
    assert "never fetched" in resolve(note, {}).error
    assert resolve(note, {found.key: Binary(found.key, error="a scan")}).error == "a scan"


def test_any_other_link_is_reported_without_being_quoted():
    error = one(lines(linked(f"https://ehr.example/{SECRET}.pdf"))).error
    assert "never fetched" in error
    assert SECRET not in error


def test_bundle_references_follow_full_urls():
    patient = {"fullUrl": "urn:uuid:aa", "resource": {"resourceType": "Patient", "id": "p9"}}
    _, note = read(bundle(patient, {"resource": document(subject={"reference": "urn:uuid:aa"})}))
    assert note.patient == ("", "p9")


def test_a_contained_patient_is_known_by_record_number_and_not_by_local_id():
    inner = {"resourceType": "Patient", "id": "p", "identifier": [identifier("MR", "urn:a", "7")]}
    note = one(lines(document(subject={"reference": "#p"}, contained=[inner])))
    assert note.patient == ("urn:a", "7")


def test_a_patient_is_merged_only_on_record_numbers():
    identifiers = [
        identifier("SS", "http://hl7.org/fhir/sid/us-ssn", "123-45-6780"),
        identifier("MR", "urn:oid:2.16.840.1.113883.4.1", "123-45-6780"),
        identifier("MR", f"urn:oid:{OID}", "007"),
        identifier("MR", "urn:a", "000000"),
        identifier("MR", None, "8"),
        {"system": "urn:b", "value": "9"},
    ]
    fields = {"id": "p1", "identifier": identifiers, "gender": "male", "birthDate": "1960-01-02"}
    patient = one(lines({"resourceType": "Patient"} | fields))
    assert patient.ids == (("", "p1"), (OID, "007"))
    assert (patient.sex, patient.birth_date) == ("male", dt.date(1960, 1, 2))


def test_other_resources_and_export_logs_are_not_notes():
    others = [{"resourceType": kind} for kind in ("OperationOutcome", "Condition")]
    assert read(lines(*others)) == read(lines({"exportId": "e", "eventId": "kickoff"})) == []


@pytest.mark.parametrize(
    "fields", [{"content": "x"}, {"subject": {"reference": "Group/g"}}, {"date": SECRET}]
)
def test_a_bad_resource_fails_alone_and_keeps_its_id(fields):
    bad, good = read(bundle({"resource": document(**fields)}, {"resource": document(id="d2")}))
    assert (bad.id.id, bad.place.endswith("entry 1"), good.error) == ("d1", True, None)
    assert SECRET not in bad.error
