"""This morning's lists, and the review queue."""

from urllib.parse import quote, urlencode

from fastapi import APIRouter, Response

from chartlens.errors import NotFoundError

from .pages import This, attached, go_to, highlighted

router = APIRouter(prefix="/cohorts")


@router.get("")
def every_cohort(visit: This) -> Response:
    return visit.page("cohorts", **visit.call("cohorts/list"))


@router.get("/{cohort}")
def one_cohort(
    visit: This, cohort: str, list: str = "", run: str = "", after: str = ""
) -> Response:
    runs = visit.call("cohorts/runs", cohort=cohort, limit=8)["runs"]
    chosen = visit.call("cohorts/runs", cohort=cohort, run=run)["runs"] if run else runs
    shown = next((one for one in chosen if one["ended_at"]), None)
    page = {}
    if shown and "counts" in shown and visit.actor.sees(cohort):
        list = list or ("added" if shown["counts"]["added"] else "members")
        page = visit.call(
            "cohorts/patients", cohort=cohort, run=shown["id"], list=list, after=after
        )
    return visit.page("cohort", cohort=cohort, runs=runs, shown=shown, list=list, page=page)


@router.post("/{cohort}/export")
def export(visit: This, cohort: str) -> Response:
    form = dict(visit.form)
    lists = [form.pop("list", "members")]
    file = visit.call("cohorts/export", **form | {"cohort": cohort, "lists": lists})
    return attached(file, f"{cohort} {lists[0]}")


@router.get("/{cohort}/review")
def review(visit: This, cohort: str, after: str = "", at: int = 0) -> Response:
    queue = visit.call("review/queue", cohort=cohort, after=after, limit=1)
    note = None
    patient = next(iter(queue["patients"]), None)
    answer = patient and patient["answers"][at := at % len(patient["answers"])]
    if answer and "reader" in visit.actor.roles:
        try:
            why = {"reason": "reviewing an answer", "cohort": cohort}
            text = visit.call("notes/open", version=answer["version"], **why)["text"]
            note = highlighted(text, answer.get("evidence", ()))
        except NotFoundError:
            note = []
    return visit.page(
        "review", cohort=cohort, queue=queue, patient=patient, answer=answer, note=note, at=at
    )


@router.post("/{cohort}/review")
def decide(visit: This, cohort: str) -> Response:
    form = dict(visit.form)
    after = urlencode({"after": form.pop("after", "")})
    visit.call("review/decide", **form | {"cohort": cohort})
    return go_to(f"/cohorts/{quote(cohort, safe='')}/review?{after}")
