"""Builders of small files in each format, for the reader tests and the reader benchmark."""

import base64
import io
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
from pypdf import PdfWriter
from pypdf.annotations import Highlight
from pypdf.generic import ArrayObject, DecodedStreamObject, DictionaryObject, NameObject

from chartlens.intake.files import read_bytes
from chartlens.intake.records import ReadOptions

SECRET = "Zyxwv"  # stands for patient data, which no message may quote
HEADER = "note_id,patient_id,text\n"
OID = "2.16.840.1.113883.19.5"


def read(data, **options):
    data = data.encode() if isinstance(data, str) else data
    return list(read_bytes(data, ReadOptions(**options)))


def one(data, **options):
    (record,) = read(data, **options)
    return record


def b64(data):
    return base64.b64encode(data.encode() if isinstance(data, str) else data).decode()


def lines(*objects):
    return "".join(json.dumps(item) + "\n" for item in objects)


def workbook(rows, edit=lambda sheet: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    edit(book.active)
    book.save(out := io.BytesIO())
    return out.getvalue()


def parquet(**columns):
    pq.write_table(pa.table(columns), out := io.BytesIO())
    return out.getvalue()


def attachment(data, media_type="text/plain"):
    return {"attachment": {"contentType": media_type, "data": b64(data)}}


def document(body="No asthma.", media_type="text/plain", **fields):
    return {
        "resourceType": "DocumentReference",
        "id": "d1",
        "status": "current",
        "subject": {"reference": "Patient/p1"},
        "content": [attachment(body, media_type)],
    } | fields


def segment(name, **fields):
    values = {int(key[1:]): value for key, value in fields.items()}
    first = 2 if name == "MSH" else 1
    return "|".join([name, *(values.get(at, "") for at in range(first, max(values) + 1))])


def obx(value, kind="TX", label="NOTE", status="F"):
    return segment("OBX", f1="1", f2=kind, f3=label, f5=value, f11=status)


def message(event, *segments, pid="007^^^NORTH^MR", **header):
    fields = {"f2": "^~\\&", "f3": "EHR", "f4": "NORTH", "f7": "202403051200-0500", "f10": "m1"}
    msh = segment("MSH", f9=event, **fields | header)
    return "\r".join([msh, segment("PID", f3=pid, f7="19600102", f8="F"), *segments]) + "\r"


def mdm(*observations, event="T02", txa=None, **header):
    fields = {"f4": "20240304", "f12": "D1", "f17": "AU"} | (txa or {})
    return message(f"MDM^{event}", segment("TXA", **fields), *observations, **header)


def cda(narrative="No asthma.", header="", body=None, ids=f'<id root="{OID}" extension="007"/>'):
    body = body or (
        "<structuredBody><component><section><title>Problems</title>"
        f"<text>{narrative}</text></section></component></structuredBody>"
    )
    return (
        '<ClinicalDocument xmlns="urn:hl7-org:v3" xmlns:sdtc="urn:hl7-org:sdtc">'
        f'<id root="1.2.3" extension="c1"/><effectiveTime value="20240305120000-0500"/>{header}'
        f'<recordTarget><patientRole>{ids}<patient><administrativeGenderCode code="F"/>'
        '<birthTime value="19600102"/></patient></patientRole></recordTarget>'
        f"<component>{body}</component></ClinicalDocument>"
    )


def _names(**entries):
    return DictionaryObject(
        {
            NameObject(f"/{key}"): NameObject(value) if isinstance(value, str) else value
            for key, value in entries.items()
        }
    )


def pdf(*pages, password=None, struck=None, drawing=""):
    """Each page is its text, or None for a scanned picture."""
    writer = PdfWriter()
    for text in pages:
        page = writer.add_blank_page(600, 800)
        font = _names(Type="/Font", Subtype="/Type1", BaseFont="/Helvetica")
        page[NameObject("/Resources")] = _names(Font=_names(F1=font))
        picture = b"q BI /W 1 /H 1 /BPC 8 /CS /G ID \x80 EI Q"
        content = DecodedStreamObject()
        lines = "".join(f"({line}) Tj 0 -11 Td " for line in (text or "").split("\n"))
        content.set_data(f"BT /F1 9 Tf 9 700 Td {lines}ET {drawing}".encode() if text else picture)
        page.replace_contents(content.flate_encode())
    if struck:
        mark = Highlight(rect=struck, quad_points=ArrayObject())
        mark[NameObject("/Subtype")] = NameObject("/StrikeOut")
        writer.add_annotation(0, mark)
    if password:
        writer.encrypt(password)
    writer.write(out := io.BytesIO())
    return out.getvalue()
