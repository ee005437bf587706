"""A store that each release wrote must open whole. Its keys protect only made-up notes.

To add the current release's: CHARTLENS_KEEP_STORE=NAME pytest tests/store/test_stored.py
"""

import os
import shutil
from pathlib import Path

import pytest

from chartlens.audit.replay import replay
from chartlens.audit.sealer import seal
from chartlens.audit.search import Filters
from chartlens.audit.verify import verify
from chartlens.store.opening import embedded_store
from tests.clinic import Clinic

STORED = Path(__file__).with_name("stored")


def test_this_release_writes_such_a_store(tmp_path, wired_reader):
    clinic = Clinic(
        embedded_store(home := tmp_path / "home", create=True), wired_reader, tmp_path / "site"
    )
    clinic.send(a1="Has diabetes.", b1="Perhaps Diabetes.", c1="Has diabetes.")
    clinic.run()
    version = clinic.audit(patient="b", kind="note.screened")[0]["body"]["version"]
    review = {"patient": "b", "version": version, "question": "diabetes", "answer": "yes"}
    clinic.call("review/decide", cohort="study", **review, reason="On insulin")
    clinic.call("patients/erase", patient="c", reason="Case 12")
    seal(clinic.store)
    clinic.store.engine.dispose()
    if name := os.getenv("CHARTLENS_KEEP_STORE"):
        shutil.make_archive(STORED / name, "xztar", home)
    assert_whole(home, wired_reader, tmp_path)


@pytest.mark.parametrize("archive", sorted(STORED.glob("*.tar.xz")), ids=lambda path: path.name)
def test_a_stored_database_opens_whole(tmp_path, wired_reader, archive):
    shutil.unpack_archive(archive, tmp_path / "home", filter="data")
    assert_whole(tmp_path / "home", wired_reader, tmp_path)


def assert_whole(home, reader, folder):
    clinic = Clinic(embedded_store(home, create=True), reader, folder / "site")
    assert verify(clinic.store).problems == [] and clinic.lists() == ("a", "b", "a", "")
    with clinic.store.read() as tx:
        assert [record.problems for record in replay(tx, Filters())] == [[]] * 3
    version = clinic.audit(patient="a", kind="note.screened")[0]["body"]["version"]
    assert clinic.call("notes/open", version=version, reason="A check")["text"] == "Has diabetes."
    clinic.run()
    assert clinic.lists() == ("ab", "", "b", "")
