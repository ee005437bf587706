import json

import pytest

from chartlens.errors import InputError
from chartlens.policy.loading import load_policy, named_policy
from chartlens.policy.schema import Policy

SMALLEST = """\
name: café
version: 1.10
prompt:
  system: Answer Yes or No.
  user: "{note} {sex}Has the patient {phrase}?"
questions:
  gout: gout
  no: nitric oxide
"""


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "p.yaml").write_bytes(text.encode(encoding))
    return load_policy(str(tmp_path / "p.yaml"))


@pytest.mark.parametrize("name", ["comorbidities", "pubmedqa"])
def test_a_shipped_validation_is_bound_to_its_policys_prompt(name):
    policy = named_policy(name)
    assert {validation.prompt_digest for validation in policy.validations} == {policy.prompt_digest}


def test_a_stored_policy_comes_back_whole_and_in_order():
    policy = named_policy("comorbidities")
    again = Policy.from_document(json.loads(policy.document))
    assert again.model_dump() == policy.model_dump()
    assert list(again.questions) == list(policy.questions)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_policy_saved_on_windows_is_the_same_policy(tmp_path, encoding):
    policy = load(tmp_path, SMALLEST.replace("\n", "\r\n"), encoding)
    assert (policy.name, policy.version, list(policy.questions)) == ("café", "1.10", ["gout", "no"])
    assert policy.digest == load(tmp_path, SMALLEST).digest


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SMALLEST + "decidr: tgs", "decidr: there is no such setting"),
        (SMALLEST + "decider: magic", "decider: .*'auto', 'greedy', 'bias', 'tgs'"),
        (SMALLEST + "max_tokens: 9", "free-form needs"),
        (SMALLEST + "options: [{label: a, spellings: [A]}]", "two or more"),
        (SMALLEST + "  gout: again", "'gout' is given twice"),
        (SMALLEST + "window: {tokens: 100, overlap: 90}", "at most half"),
        (SMALLEST + "validations: [gone.json]", "gone.json: No such file"),
        (SMALLEST.replace("{note}", ""), "needs {note}"),
        (SMALLEST.replace("{note}", "{note.__class__}"), "unknown placeholder"),
        (SMALLEST.replace("{sex}", ""), "must mark where"),
        ("questions: [", "line 1"),
        ("", "expected a mapping"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        load(tmp_path, text)


def test_a_name_is_never_a_path():
    with pytest.raises(InputError, match="unknown policy; the known ones are: comorbidities"):
        named_policy("../policies/comorbidities")
