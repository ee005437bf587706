import datetime as dt
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from dataclasses import replace
from uuid import UUID

import pytest
from sqlalchemy import Uuid, select

from chartlens.audit.checkpoint import Verifier
from chartlens.audit.sealer import seal
from chartlens.audit.verify import verify
from chartlens.errors import ConflictError, ForbiddenError, NotFoundError, UnavailableError
from chartlens.lifecycle.restoring import begin_epoch
from chartlens.lifecycle.retention import apply_retention
from chartlens.lifecycle.rotation import retire, rotate
from chartlens.settings import Settings
from chartlens.store.tables import metadata
from chartlens.vault.envelope import PartHeader, opener_of, seal_part
from chartlens.vault.keyring import Keyring
from tests.batches import note, rows
from tests.servers import program

WHY = {"reason": "Case 12"}


@pytest.fixture
def ran(clinic):
    clinic.batch = clinic.send(a1="Has diabetes.", b1="Has diabetes.")
    clinic.run()
    clinic.call("cohorts/export", cohort="study")
    seal(clinic.store)
    return clinic


def is_whole(clinic):
    seal(clinic.store)
    return verify(clinic.store).problems == []


def later(clinic, days):
    clinic.now += dt.timedelta(days)
    apply_retention(clinic.store, Settings())


def test_erasure_leaves_a_whole_log_and_the_account_of_disclosures(ran):
    record = ran.audit(patient="a", kind="note.screened")[0]
    review = {"patient": "a", "version": record["body"]["version"], "question": "asthma"}
    ran.call("review/decide", cohort="study", **review, answer="no", **WHY)
    ran.call("facts/load", rows=[{"patient_id": "a", "values": {"egfr": 1}}])
    ran.send(a2="Still queued.")
    ran.call("patients/erase", patient="a", **WHY)

    assert is_whole(ran) and ran.lists()[0] == "b"
    assert [r["body"] for r in ran.audit(patient="a", kind="decisions")] == [None, None]
    assert ran.audit(patient="a", kind="cohort.exported")[0]["body"]["protocol"] == "IRB-7"
    assert rows(ran.store, ran.batch)[0].items() >= {"patient_id": None, "note_id": None}.items()
    with ran.store.read() as tx:
        columns = [c for t in metadata.tables.values() for c in t.c if isinstance(c.type, Uuid)]
        gone = [UUID(record["key"]), UUID(record["body"]["version"])]
        naming = {c.table.name for c in columns if tx.execute(select(c).where(c.in_(gone))).first()}
    assert naming == {"audit_patients", "erased_patients"}

    resent = ran.send(a1="Has diabetes.")
    assert "erased" in rows(ran.store, resent)[0]["reason"]
    assert ran.call("facts/load", rows=[{"patient_id": "a"}]) == {"rows": 0, "erased": 1}
    ran.call("patients/mark", mark="erased", patients=["a"], lift=True, **WHY)
    ran.send(a1="Has diabetes.")
    ran.run()
    assert ran.lists()[2] == "a" and is_whole(ran)


def test_text_expires_and_its_patient_stays_in_the_cohort(ran, reader):
    ran.call("patients/mark", mark="hold", patients=["b"], **WHY)
    expired, held = (record["body"]["version"] for record in ran.audit(kind="note.screened"))
    later(ran, 91)
    with pytest.raises(NotFoundError, match="expired"):
        ran.call("notes/open", version=expired, **WHY)
    assert ran.call("notes/open", version=held, **WHY)["text"] == "Has diabetes."
    assert (ran.run()["state"], ran.lists()[0]) == ("done", "ab")

    ran.define(questions={"new": "Diabetes"}, exclude={"question": "new"})
    assert "expired" in ran.run()["warnings"][0] and "a" in ran.lists()[1]
    ran.define()
    ran.reader = reader
    assert "outdated" in ran.run()["validation"] and "a" in ran.lists()[0]


def test_runs_and_patients_expire_in_their_time_unless_they_are_held(ran):
    first = ran.latest()["id"]
    ran.run()
    later(ran, 401)
    with pytest.raises(ConflictError, match="expired"):
        ran.call("cohorts/ids", cohort="study", run=first)
    ran.call("patients/mark", mark="hold", patients=["b"], **WHY)
    with pytest.raises(ConflictError, match="legal hold"):
        ran.call("patients/erase", patient="b", **WHY)
    ran.send(c1="Has diabetes.")
    later(ran, 1790)
    assert ran.lists()[0] == "ab"
    later(ran, 2)
    assert ran.lists()[0] == "b" and is_whole(ran)
    ran.send(a1="Has diabetes.")
    ran.run()
    assert ran.lists()[0] == "abc"


def test_an_opt_out_holds_for_past_runs_and_future_patients(ran):
    marked = ran.call("patients/mark", mark="opt_out", patients=["a", "c"], **WHY)
    assert (marked["unknown"], ran.lists()[0]) == (1, "b")
    ran.send(c1="Has diabetes.")
    assert (ran.run()["funnel"]["patients"]["opted_out"], ran.lists()) == (2, ("b", "", "", ""))
    with ran.store.write() as tx:
        tx.execute(metadata.tables["marks"].delete())
    assert "opt_out mark" in verify(ran.store).problems[0]


def test_nothing_opens_after_a_cohorts_expiry(ran):
    ran.define(expires="2030-04-01")
    ran.run()
    ran.now += dt.timedelta(30)
    with pytest.raises(ForbiddenError, match="expired on 2030-04-01"):
        ran.lists()


def test_every_key_rotates_under_a_running_process(ran, tmp_path):
    keyring = ran.store.keyring
    old, public = shutil.copytree(keyring.folder, tmp_path / "old"), opener_of(keyring).public_key()
    part = seal_part(b"notes", PartHeader(batch="b", part=1, parts=1), public["jwk"])
    operator = replace(ran.store, keyring=Keyring(keyring.folder))
    for kind in ("storage", "envelope", "signing", "record"):
        assert rotate(operator, "operator", kind) == 2
    assert retire(operator, "operator", "storage") == [1]

    ran.send(c1="Has diabetes.")
    ran.run()
    assert ran.lists()[0] == "abc" and is_whole(ran)
    assert (
        opener_of(keyring).open(part)[1] == b"notes" and opener_of(keyring).public_key() != public
    )
    state = ran.call("audit/state")
    assert Verifier(state["public_keys"][1:]).open(state["checkpoint"]).size == state["sealed"]
    with pytest.raises(UnavailableError, match=r"lacks the storage key storage-2\.key"):
        rows(replace(ran.store, keyring=Keyring(old)), ran.batch)


@pytest.mark.skipif(os.geteuid() != 0, reason="it takes root")
def test_a_key_that_root_adds_belongs_to_the_service(store):
    folder = store.keyring.folder
    shutil.chown(folder, "nobody")
    rotate(store, "root", "storage")
    assert (folder / "storage-2.key").owner() == "nobody"


def backed_up(store, file):
    """As the runbook does it. Gives a function that restores the backup."""
    url = store.engine.url
    if store.embedded:

        def copy(source, target):
            with closing(sqlite3.connect(source)) as one, closing(sqlite3.connect(target)) as other:
                one.backup(other)

        copy(url.database, file)
        return lambda: copy(file, url.database)
    address = url.set(drivername="postgresql").render_as_string()
    subprocess.run([program("pg_dump"), "--format=custom", "--file", file, address], check=True)
    restoring = [
        program("pg_restore"),
        "--clean",
        "--single-transaction",
        "--dbname",
        address,
        file,
    ]
    return lambda: (subprocess.run(restoring, check=True), store.engine.dispose())


def test_a_restore_names_what_it_lost_and_erases_again(ran, tmp_path):
    restore, kept = backed_up(ran.store, tmp_path / "backup"), ran.call("audit/state")["sealed"]
    with pytest.raises(ConflictError, match="nothing was lost"):
        begin_epoch(ran.store, "operator", "A drill")
    ran.call("patients/erase", patient="a", **WHY)
    ran.send(note("c1", "Has diabetes.", "c"))
    seal(ran.store)
    restore()
    assert "rolled back" in verify(ran.store).problems[0] and ran.lists()[0] == "ab"

    epoch = begin_epoch(ran.store, "operator", "The disk failed")
    assert (epoch["epoch"], epoch["lost"], epoch["erased_again"]) == (2, [kept, kept + 2], 1)
    assert is_whole(ran) and ran.lists()[0] == "b"
    assert verify(ran.store).restores[0]["lost"] == epoch["lost"]
    restore()
    assert "rolled back" in verify(ran.store).problems[0]
