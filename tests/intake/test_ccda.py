import datetime as dt
import zlib

import pytest

from chartlens.errors import InputError, TooLargeError
from tests.intake.samples import OID, SECRET, b64, cda, one, pdf, read


def related(kind, parent):
    parent = f'<parentDocument><id root="1.2.3" extension="{parent}"/></parentDocument>'
    return f'<relatedDocument typeCode="{kind}">{parent}</relatedDocument>'


def unstructured(attributes, content):
    return cda(body=f"<nonXMLBody><text {attributes}>{content}</text></nonXMLBody>")


def test_a_document_becomes_a_note_with_its_titles_lists_and_tables():
    note = one(
        cda(
            "<list><item>Gout</item></list><table><thead><tr><th>Problem</th><th>Status</th></tr>"
            "</thead><tbody><tr><td>Asthma</td><td>Ruled out</td></tr></tbody></table>"
        )
    )
    assert note.text == "Problems\n- Gout\nProblem: Asthma | Status: Ruled out"
    assert (note.id, note.patient, note.sex) == (("1.2.3", "c1"), (OID, "007"), "female")
    assert (note.date, note.birth_date) == (dt.date(2024, 3, 5), dt.date(1960, 1, 2))


@pytest.mark.parametrize("mark", ['revised="delete"', 'styleCode="Bold xStrikethrough"'])
def test_deleted_narrative_is_not_read(mark):
    assert one(cda(f"Has <content {mark}>gout </content>asthma")).text == "Problems\nHas asthma"


def test_a_social_security_number_gives_way_and_is_no_alias():
    ids = '<id root="2.16.840.1.113883.4.1" extension="123-45-6780"/><id root="1.5" extension="7"/>'
    note = one(cda(ids=ids))
    assert (note.patient, note.aliases) == (("1.5", "7"), ())


def test_a_replacement_names_its_parent_and_an_addendum_does_not():
    parent = one(cda().replace('"c1"', '"c0"'))
    assert one(cda(header=related("RPLC", "c0"))).replaces == (parent.id,)
    assert one(cda(header=related("APND", "c0"))).replaces == ()
    assert one(cda(header=related("APND", "c1"))).id != one(cda()).id


def test_a_nullified_document_is_a_retraction():
    note = one(cda(header='<sdtc:statusCode code="nullified"/>', ids=""))
    assert (note.state, note.error) == ("retracted", None)


def test_one_restricted_section_restricts_the_note():
    assert one(cda().replace("</section>", '<confidentialityCode code="R"/></section>')).restricted


@pytest.mark.parametrize(
    ("attributes", "content"),
    [
        ('mediaType="application/pdf" representation="B64"', b64(pdf("No gout."))),
        ('representation="B64" compression="ZL"', b64(zlib.compress(b"No gout."))),
        ('mediaType="text/plain"', "No gout."),
    ],
    ids=["pdf", "compressed", "plain"],
)
def test_a_non_xml_body_is_read(attributes, content):
    assert one(unstructured(attributes, content)).text == "No gout."


def test_a_referenced_body_is_reported_with_the_ids():
    note = one(unstructured("", '<reference value="scan.pdf"/>'))
    assert (note.id.id, "never fetched" in note.error) == ("c1", True)


def test_entities_are_not_resolved(tmp_path):
    (outside := tmp_path / "outside.txt").write_text(SECRET)
    with pytest.raises(InputError, match="entities"):
        read(f'<!DOCTYPE d [<!ENTITY x SYSTEM "{outside.as_uri()}">]>' + cda("&x;"))


def test_damaged_xml_is_refused_without_being_quoted():
    with pytest.raises(InputError, match="damaged") as refusal:
        read(cda(f"<{SECRET}>"))
    assert SECRET not in str(refusal.value)


@pytest.mark.parametrize("depth", [250, 5000])
def test_deep_nesting_is_refused(depth):
    with pytest.raises(TooLargeError, match="nested"):
        read(cda("<content>" * depth + "</content>" * depth))
