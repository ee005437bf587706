"""Legal holds and opt-outs, and letting an erased patient in again."""

from typing import Literal

from pydantic import Field
from sqlalchemy import delete, select

from chartlens.actors import Actor
from chartlens.audit.records import write_record
from chartlens.errors import InputError
from chartlens.messages import Fields, PatientName, Reason, Request
from chartlens.store.database import Store
from chartlens.store.dialect import Lock
from chartlens.store.patients import macs_named, named
from chartlens.store.tables import erased_patients, marks, patient_identifiers


class Marking(Request):
    mark: Literal["hold", "opt_out", "erased"]
    patients: list[PatientName] = Field(min_length=1, max_length=500)
    lift: bool = False
    reason: Reason


def mark_patients(store: Store, actor: Actor, request: Marking) -> Fields:
    """Set or lift a mark. `unknown` counts ids that no stored patient has; the mark awaits them."""
    actor.require("admin")
    if request.mark == "erased" and not request.lift:
        raise InputError("only an erasure sets that mark")
    with store.write() as tx:
        tx.lock(Lock.INTAKE)
        found = [named(tx, name) for name in request.patients]
        people = {patient for own in found for patient in own}
        macs = {mac for name in request.patients for mac in macs_named(tx, name)}
        if request.lift:  # under each of the patient's identifiers, whichever it was set by
            former = select(erased_patients.c.patient_id)
            people.update(
                tx.execute(former.where(tx.among(erased_patients.c.identifier_mac, macs))).scalars()
            )
            for table in (patient_identifiers, erased_patients):
                own = select(table.c.identifier_mac).where(tx.among(table.c.patient_id, people))
                macs.update(tx.execute(own).scalars())
            marked = (marks.c.kind == request.mark) & tx.among(marks.c.identifier_mac, macs)
            if not tx.execute(delete(marks).where(marked)).rowcount:
                raise InputError("none of these patients has that mark")
        else:
            tx.insert_missing(
                marks, [{"kind": request.mark, "identifier_mac": mac} for mac in macs]
            )
        body = {"mark": request.mark, "lifted": request.lift, "reason": request.reason}
        identifiers = {"identifiers": sorted(mac.hex() for mac in macs)}
        write_record(tx, "patient.marked", actor.name, body | identifiers, patients=people)
    return {"patients": len(found), "unknown": found.count([])}
