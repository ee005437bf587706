"""Every operation that the API, the command line and the console share, by its path under /v1.

Each takes the store, the actor and a request, checks the actor's rights itself, and gives JSON
fields or a `Download`.
"""

from collections.abc import Callable
from typing import Any, get_type_hints

from .actors import Actor
from .audit import bundle, fairness, search
from .audit.exports import export_records
from .cohorts import exports, facts, lists, notes, review, runs, schedules
from .jobs import approvals, status
from .lifecycle import erasure, marks
from .messages import Fields, Request, validated
from .store.database import Store

Operation = Callable[[Store, Actor, Any], Any]
OPERATIONS: dict[str, Operation] = {
    "batches/list": status.list_batches,
    "cohorts/list": lists.list_cohorts,
    "cohorts/run": runs.request_run,
    "cohorts/runs": lists.list_runs,
    "cohorts/ids": lists.list_ids,
    "cohorts/patients": lists.list_patients,
    "cohorts/export": exports.export_run,
    "schedules/set": schedules.set_schedule,
    "schedules/list": schedules.list_schedules,
    "schedules/remove": schedules.remove_schedule,
    "review/queue": review.review_queue,
    "review/decide": review.decide,
    "review/labels": review.export_labels,
    "facts/load": facts.load_facts,
    "policies/approve": approvals.approve_policy,
    "audit/search": search.search,
    "audit/export": export_records,
    "audit/fairness": fairness.fairness_report,
    "audit/state": bundle.log_state,
    "audit/verify": bundle.verify_log,
    "audit/prove": bundle.prove,
    "audit/bundle": bundle.export_bundle,
    "notes/open": notes.open_note,
    "patients/mark": marks.mark_patients,
    "patients/erase": erasure.erase_patient,
}


def request_type(operation: Operation) -> type[Request]:
    kind: type[Request] = list(get_type_hints(operation).values())[2]
    return kind


def perform(path: str, store: Store, actor: Actor, fields: Fields) -> Any:
    operation = OPERATIONS[path]
    return operation(store, actor, validated(request_type(operation), fields))
