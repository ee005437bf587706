"""Each reader on the same notes, best of three: python -m benchmarks.readers"""

import csv
import io
import timeit
from html import escape

from benchmarks.prose import notes
from tests.intake import samples
from tests.intake.samples import document, lines

COUNT = 1000
FIELDS = ("note_id", "patient_id", "text")


def each_line(template, text, spell=escape):
    return "".join(template.format(spell(line)) for line in text.split("\n"))


def rtf(text):
    return "{\\rtf1 " + each_line("{}\\par ", text, str) + "}"


def files(rows):
    """By format, the files that hold these notes."""

    def attached(body, media_type):
        return [lines(*(document(body(text), media_type, id=name) for name, _, text in rows))]

    def message(name, text):
        return samples.mdm(*map(samples.obx, text.split("\n")), txa={"f12": name})

    csv.writer(table := io.StringIO()).writerows([FIELDS, *rows])
    columns = dict(zip(FIELDS, zip(*rows, strict=True), strict=True))
    return {
        "CSV": [table.getvalue()],
        "JSON Lines": [lines(*(dict(zip(FIELDS, row, strict=True)) for row in rows))],
        "Parquet": [samples.parquet(**columns)],
        "xlsx": [samples.workbook([FIELDS, *rows])],
        "FHIR, plain text": attached(str, "text/plain"),
        "FHIR, HTML": attached(lambda text: each_line("<p>{}</p>", text), "text/html"),
        "FHIR, RTF": attached(rtf, "text/rtf"),
        "FHIR, PDF": attached(samples.pdf, "application/pdf"),
        "HL7 v2, an OBX a line": ["".join(message(name, text) for name, _, text in rows)],
        "C-CDA": [samples.cda(each_line("<paragraph>{}</paragraph>", row[2])) for row in rows],
    }


def main():
    rows = list(notes(COUNT))
    for name, contents in files(rows).items():

        def read(contents=contents):
            return [note for content in contents for note in samples.read(content)]

        assert [note.text.split()[-9:] for note in read()] == [row[2].split()[-9:] for row in rows]
        print(f"{name:24}{COUNT / min(timeit.repeat(read, number=1, repeat=3)):8,.0f} notes/s")


if __name__ == "__main__":
    main()
