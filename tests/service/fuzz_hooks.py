"""For schemathesis: real names in its requests, so that they get past the first look-up."""

import os

import schemathesis

schemathesis.serializer.alias("application/jose", "text/plain")


@schemathesis.hook
def map_case(_context, case):
    if isinstance(case.body, dict) and isinstance(case.body.get("cohort"), str):
        case.body["cohort"] = "diabetes-outreach"
    if "batch_id" in (case.path_parameters or {}):
        case.path_parameters["batch_id"] = os.environ["FUZZ_BATCH"]
    return case
