"""A store with the wired model, its policy and a cohort, on a clock that the test sets."""

import datetime as dt
from dataclasses import replace

from pydantic_core import from_json, to_json

from chartlens.cohorts.runs import advance_runs
from chartlens.jobs.embedded import file_batch, local_actor
from chartlens.jobs.status import conclude_batches
from chartlens.messages import Download
from chartlens.operations import perform
from chartlens.policy.loading import named_policy
from tests.batches import drain, note
from tests.wired import write_site


class Clinic:
    def __init__(self, store, reader, folder):
        self.now, self.reader = dt.datetime(2030, 3, 8, 20, tzinfo=dt.UTC), reader
        self.store = replace(store, policy_dir=write_site(folder), clock=self._tick)
        self.policy = named_policy("wired", folder)
        self.call("policies/approve", policy="wired", digest=self.policy.digest, reason="Tested")

    def _tick(self, _connection):
        self.now += dt.timedelta(milliseconds=1)
        return self.now

    def call(self, path, actor=None, /, **fields):
        result = perform(path, self.store, actor or local_actor(), fields)
        return (
            b"".join(result.chunks) if isinstance(result, Download) else from_json(to_json(result))
        )

    def define(self, **changes):
        write_site(self.store.policy_dir, **changes)

    def send(self, *records, **texts):
        """`a1="..."` is note a1 of patient a."""
        notes = [note(name, text, name[0]) for name, text in texts.items()]
        return file_batch(self.store, self.policy, [*records, *notes])

    def work(self):
        """What the workers and the scheduler do, until nothing is left."""
        for _ in range(2):
            drain(self.store, self.reader)
            conclude_batches(self.store)
            advance_runs(self.store)

    def run(self, **request):
        self.call("cohorts/run", cohort="study", **request)
        self.work()
        return self.latest()

    def latest(self):
        return self.call("cohorts/runs", cohort="study")["runs"][0]

    def lists(self):
        """Members, undecided, added and removed."""
        return tuple("".join(ids) for ids in self.call("cohorts/ids", cohort="study").values())

    def audit(self, **filters):
        return self.call("audit/search", limit=500, **filters)["records"]
