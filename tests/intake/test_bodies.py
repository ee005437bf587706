import logging

import pytest

from chartlens.errors import InputError, TooLargeError
from chartlens.intake.bodies import from_bytes, from_string
from tests.intake.samples import HEADER, SECRET, one, pdf


@pytest.mark.parametrize(
    "markup",
    [
        "<p>Has <s>gout </s>asthma</p>",
        "<p>Has <DEL>gout <b>too</b> </DEL>asthma</p>",
        "<strike><p>gout</p><p>gout</p></strike><p>Has asthma</p>",
        '<p>Has <span style="TEXT-DECORATION: underline line-through">gout </span>asthma</p>',
        '<style>p .x{text-decoration-line:line-through}</style><p>Has <i class="x">gout </i>asthma',
        '<style><!-- @media all{#a{text-decoration:line-through}} --></style><p id="a">gout</p>'
        "<p>Has asthma</p>",
        "<style>p{text-decoration:line-through} .ok{text-decoration:none}</style><p>gout</p>"
        '<p class="ok">Has asthma</p>',
        '<span style="text-decoration:line-through"><p>gout</p></span><p>Has asthma</p>',
        '<b style="text-decoration:line-through"><p>gout</p></b><p>Has asthma</p>',
        '<p>Has <span class="strikethrough">gout </span>asthma</p>',
        '<p hidden>gout</p><p style="display:none">gout</p><!-- gout --><p>Has asthma</p>',
        '<?xml version="1.0"?><html xmlns="http://www.w3.org/1999/xhtml"><head><title/></head>'
        "<body><p>Has&#160;asthma</p></body></html>",
        r"{\rtf1 Has {\strike gout }asthma}",
        r"{\rtf1 Has \strike go\'fct \u252?\strike0 asthma}",
        r"{\rtf1 Has \striked1 gout {\b too} \plain asthma}",
        r"{\rtf1 Has {\deleted gout }{\v gout }asthma}",
        r"{\rtf1{\stylesheet{\s1\strike Old;}}Has {\pict\bin2 }}}asthma}",
    ],
)
def test_struck_and_hidden_text_is_not_read(markup):
    assert from_string(markup, is_html=True) == "Has asthma"


def test_markup_in_a_table_cell_is_read_as_markup():
    assert one(HEADER + "n1,p1,Has <s>gout </s>asthma\n").text == "Has asthma"


def test_angle_brackets_in_prose_swallow_nothing():
    plain = "K <normal, no edema, BP > 90"
    assert from_string(plain) == from_string(f"<p>{plain}</p>") == plain


def test_text_after_the_end_of_an_html_document_is_kept():
    assert from_string("<html><body>Note</body></html><p>Addendum</p>") == "Note\nAddendum"


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (
            "<tr><th>Finding<th>Yes<th>No<tr><td>Heart<br>failure<td><td>X",
            "Finding: Heart failure | No: X",
        ),
        ("<tr><td rowspan=2>Denies<td>gout<tr><td>asthma", "Denies | gout\nDenies | asthma"),
        ("<tr><th>Gout<td><tr><th>Asthma<td>No", "Gout |\nAsthma | No"),
        (
            "<tr><td><th colspan=2>Family<tr><td><th>Mother<th>Father<tr><td>Gout<td>no<td>yes",
            "Gout | Family Mother: no | Family Father: yes",
        ),
        (
            "<tr><td><input type=checkbox>Gout<td><input type=checkbox checked>Flu",
            "[ ] Gout | [x] Flu",
        ),
    ],
)
def test_a_table_keeps_each_negation_with_its_finding(table, expected):
    assert from_string(f"<table>{table}</table>", is_html=True) == expected


@pytest.mark.parametrize(
    ("rtf", "expected"),
    [
        (rb"{\rtf1\ansi\ansicpg1251 \'e4\'e0}", "да"),
        (b"{\\rtf1\\ansi\\ansicpg1251 \xe4\xe0}", "да"),
        (rb"{\rtf1\ansi caf\'e9 \u8805? 5\par next}", "café ≥ 5\nnext"),
        (rb"{\rtf1\mac caf\'8e}", "café"),
        (rb"{\rtf1 Gout\cell No\cell\row}", "Gout | No |"),
        (rb"{\rtf1 Note}{\rtf1 Addendum}", "Note\nAddendum"),
    ],
)
def test_rtf_is_read_in_its_code_page(rtf, expected):
    assert from_bytes(rtf).text == expected


def test_a_declared_character_set_is_used():
    assert from_bytes("да".encode("cp1251"), "text/plain; charset=windows-1251").text == "да"


def test_a_pdf_is_told_by_its_content_and_read_page_by_page():
    assert (
        from_bytes(pdf("No gout.", "Has asthma."), "text/plain").text == "No gout.\n\nHas asthma."
    )


@pytest.mark.parametrize(
    ("marks", "text"),
    [
        ({"drawing": "9 702.6 m 27 702.6 l S"}, "Has asthma"),
        ({"drawing": "q 2 0 0 2 0 0 cm 4.5 351.2 9 0.3 re f Q"}, "Has asthma"),
        ({"struck": (9, 698, 27, 708)}, "Has asthma"),
        ({"drawing": "9 698.8 m 27 698.8 l S"}, "gout Has asthma"),  # an underline
        ({"drawing": "0 702.6 m 600 702.6 l S"}, "gout Has asthma"),  # ruled paper
        ({"drawing": "12 696 m 12 710 l S"}, "gout Has asthma"),  # a cell's border
    ],
)
def test_text_under_a_line_in_a_pdf_is_not_read(marks, text):
    assert from_bytes(pdf("gout Has asthma", **marks)).text == text


UNREADABLE = {
    "scan": pdf(None),
    "page 2 of the PDF is a scan": pdf("Cover", None),
    "password": pdf("a", password="b"),
    "unpacks": pdf("a", drawing=" " * 40_000_000),
    "damaged": b"%PDF-1.4\n" + SECRET.encode(),
    "cut off": rb"{\rtf1 The patient has no",
    "picture": b"\x89PNG\r\n",
    "convert": b"PK\x03\x04word",
}


@pytest.mark.parametrize("cause", UNREADABLE)
def test_an_unreadable_body_names_its_cause_and_logs_nothing(cause, caplog):
    with caplog.at_level(logging.WARNING), pytest.raises(InputError, match=cause):
        from_bytes(UNREADABLE[cause])
    assert not caplog.records


@pytest.mark.parametrize("depth", [250, 5000])
def test_deep_nesting_is_refused_and_not_cut_short(depth):
    for markup in ("<div>" * depth + "a</div>", "{\\rtf1" + "{" * depth + "a" + "}" * (depth + 1)):
        with pytest.raises(TooLargeError, match="nested"):
            from_string(markup)
