import datetime as dt
import textwrap

import pytest

from tests.intake.samples import OID, SECRET, b64, cda, mdm, message, obx, one, pdf, read, segment

NOTE = mdm(obx("No asthma."), obx("Has gout."))


def obr(number="F1", status="F"):
    return segment("OBR", f3=number, f7="20240304", f25=status)


def test_a_document_becomes_a_note():
    note = one(NOTE)
    assert (note.id, note.patient, note.sex) == (("NORTH/MDM", "D1"), ("NORTH", "007"), "female")
    assert (note.date, note.birth_date) == (dt.date(2024, 3, 4), dt.date(1960, 1, 2))
    assert note.updated == dt.datetime(2024, 3, 5, 17, tzinfo=dt.UTC)


FRAMINGS = {
    "cr": NOTE * 2,
    "lf": NOTE.replace("\r", "\n") * 2,
    "crlf": (NOTE.replace("\r", "\r\n") + "\r\n") * 2,
    "mllp": f"\x0b{NOTE}\x1c\r" * 2,
    "batch": f"FHS|^~\\&\rBHS|^~\\&\r{NOTE}{NOTE}BTS|2\rFTS|1\r",
    "utf-16": (NOTE * 2).encode("utf-16"),
    "other delimiters": NOTE.replace("|", "!").replace("^", "$") * 2,
}


@pytest.mark.parametrize("framing", FRAMINGS)
def test_framing_and_line_endings_do_not_matter(framing):
    assert [(note.place, note.text) for note in read(FRAMINGS[framing])] == [
        (f"message {number}", "No asthma.\nHas gout.") for number in (1, 2)
    ]


@pytest.mark.parametrize(
    "data", [f"\x0b{NOTE}", NOTE[: NOTE.index(" gout")], f"BHS|^~\\&\r{NOTE}BTS|2\r"]
)
def test_a_cut_message_or_batch_is_reported(data):
    assert read(data)[-1].error


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (r"a\F\b\S\c\T\d\R\e\E\f", "a|b^c&d~e\\f"),
        (r"\H\one\N\\.br\two~three\X0D0A\caf\XC3\\XA9" + "\\", "one\ntwo\nthree\ncafé"),
        ("A&O, 10^9, no rash", "A&O, 10^9, no rash"),
        (r"C:\notes\old", r"C:\notes\old"),
        ("gout|none", "gout|none"),
        ("has no\nasthma", "has no\nasthma"),
        (r"{\E\rtf1 Has {\E\strike gout }asthma}", "Has asthma"),
    ],
)
def test_escapes_repeats_and_stray_delimiters_keep_all_the_text(value, text):
    assert one(mdm(obx(value, "FT"))).text == text


@pytest.mark.parametrize(
    ("name", "codec", "text"),
    [("8859/1", "cp1252", "café"), ("8859/5", "iso8859-5", "да"), ("UNICODE UTF-8", "utf-8", "≥")],
)
def test_msh_18_names_the_character_set(name, codec, text):
    assert one(mdm(obx(text), f18=name).encode(codec)).text == text


@pytest.mark.parametrize("gap", ["", "\r\n", "\\.br\\", "\\X0D\\\\X0A\\", "~", None])
def test_a_base64_payload_is_read_however_it_is_broken(gap):
    chunks = textwrap.wrap(b64(pdf("No gout.")), 76)
    values = chunks if gap is None else [gap.join(chunks)]
    observations = [obx(f"^application^pdf^Base64^{value}", "ED") for value in values]
    assert one(mdm(*observations)).text == "No gout."


def test_a_cover_line_does_not_hide_an_unreadable_attachment():
    scan = obx(f"^application^pdf^Base64^{b64(pdf(None))}", "ED")
    assert "scan" in one(mdm(obx("See attached."), scan)).error


@pytest.mark.parametrize(
    ("event", "txa", "state"),
    [
        ("T02", {"f17": "PA"}, "preliminary"),
        ("T08", {}, "amended"),
        ("T04", {"f19": "OB"}, "superseded"),
        ("T04", {"f19": "CA"}, "retracted"),
        ("T11", {}, "retracted"),
    ],
)
def test_versions_share_an_id_and_report_their_state(event, txa, state):
    note = one(mdm(obx("a"), event=event, txa=txa))
    assert (note.id, note.state) == (one(NOTE).id, state)


def test_a_cancellation_needs_no_patient_or_readable_body():
    note = one(mdm(obx("^application^pdf^Base64^!", "ED"), event="T11", pid=""))
    assert (note.state, note.error) == ("retracted", None)


def test_a_notification_has_no_text():
    note = one(mdm(obx("^application^pdf^Base64^", "ED"), "NTE|1||a remark", event="T01"))
    assert (note.text, note.error) == ("", None)


def test_a_replacement_names_the_id_that_its_parent_gets():
    parent = one(mdm(obx("a"), txa={"f12": "D1^DOCS"}))
    later = one(mdm(obx("b"), event="T10", txa={"f12": "D2^DOCS", "f13": "D1"}))
    assert later.replaces == (parent.id,)


@pytest.mark.parametrize("txa", [{"f12": "D2", "f13": "D1"}, {"f13": "D1"}, {}])
def test_an_addendum_has_its_own_id_and_replaces_nothing(txa):
    addendum = one(mdm(obx("more"), event="T06", txa=txa))
    assert addendum.id != one(NOTE).id
    assert (addendum.replaces, addendum.text) == ((), "more")


def test_txa_18_restricts():
    assert [one(mdm(txa={"f18": code})).restricted for code in "VRU"] == [True, True, False]


def test_two_sites_with_the_same_numbers_stay_apart():
    north, south = (one(mdm(obx("a"), pid="007", f4=site)) for site in ("NORTH", "SOUTH"))
    assert north.patient != south.patient
    assert north.id != south.id


def test_only_record_numbers_are_aliases_and_an_oid_matches_c_cda():
    pid = f"123456780^^^SSA^SS~007^^^NORTH&{OID}&ISO^MR~8^^^SOUTH^MR~9^^^NORTH^AN~0000^^^WEST^MR"
    note = one(mdm(obx("a"), pid=pid))
    assert (note.patient, note.aliases) == (one(cda()).patient, (("SOUTH", "8"),))


def test_a_merge_lists_the_survivor_first():
    assert one(message("ADT^A40", "MRG|008")).ids == (("NORTH", "007"), ("NORTH", "008"))


def test_a_merge_with_a_placeholder_is_refused():
    assert "lacks a record number" in one(message("ADT^A40", "MRG|UNKNOWN")).error


def test_each_order_is_a_note_with_its_own_state():
    orders = [
        obr("F1"),
        obx("a"),
        obr("F2", "P"),
        obx("b"),
        obr("F3", "C"),
        obx("c"),
        obr("F4", "X"),
    ]
    assert [(n.id.id, n.text, n.state) for n in read(message("ORU^R01", *orders))] == [
        ("F1", "a", "final"),
        ("F2", "b", "preliminary"),
        ("F3", "c", "amended"),
        ("F4", "", "retracted"),
    ]


def test_an_answer_keeps_its_question_and_wrong_observations_are_dropped():
    observations = [obx("Negative", "ST", "1^HIV test"), obx("gout", status="W"), "NTE|1||gout"]
    assert one(message("ORU^R01", obr(), *observations)).text == "HIV test: Negative"


def test_numbers_alone_are_not_a_note():
    assert one(message("ORU^R01", obr(), obx("5", "NM"))).text == ""


def test_a_bad_message_fails_alone_and_is_not_quoted():
    bad, good = read(message(SECRET) + NOTE)
    assert SECRET not in bad.error
    assert (good.place, good.error) == ("message 2", None)
