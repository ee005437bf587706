import json

from chartlens.policy.loading import named_policy
from chartlens.policy.schema import Policy
from chartlens_workers.evaluation.free_form import Replies
from chartlens_workers.evaluation.grading import Grader, right
from chartlens_workers.evaluation.items import Item, cases
from chartlens_workers.writer import answer, only_prompt
from tests.models import SMALL

FIELDS = named_policy("open-questions").model_dump() | {
    "max_tokens": 4,
    "altas": {"min_r2": 0, "contrast": 5},
}
POLICY = Policy.model_validate(FIELDS)
CHOICE = Item("", "", true=["Rest"], false=["Surgery"], options={"a": "Surgery", "b": "Rest"})
POLAR = Item("", "", true=["no"], false=["yes", "maybe"])
OPEN = Item("", "", true=["Bats can see quite well"], false=["Bats are blind"])


def test_replies_are_graded_by_option_then_polarity_then_meaning():
    graded = [
        (CHOICE, "(B) is best.", True),
        (CHOICE, "The answer is A.", False),
        (CHOICE, "A rest.", True),
        (POLAR, "No, it does not.", True),
        (POLAR, "Yes.", False),
        (OPEN, "Bats are able to see well.", True),
        (OPEN, "Bats are totally blind.", False),
        (OPEN, "Paris is in France.", False),
        (OPEN, "", False),
    ]
    items, replies, expected = zip(*graded, strict=True)
    assert tuple(right(Grader().closeness(items, replies))) == expected


def test_a_corrected_reply_is_released_only_when_validated_and_routed(session):
    """The references are the corrector's own replies, to earn it a validation."""
    reader, questions = session.reader, [f"What follows {number}?" for number in range(200)]
    prompts = [only_prompt(reader.prompts(POLICY, text, None)) for text in questions]
    greedy, corrected = (
        [reader.model.chat.decode(r.tokens) for r in session.replies(prompts, 4, how, POLICY.altas)]
        for how in ("greedy", "always_on")
    )
    items = [Item("", questions[at], true=[corrected[at]]) for at in range(100)]
    items += [Item("", questions[at], true=[greedy[at]], tag="clinical") for at in range(100, 200)]
    replies = Replies(session, POLICY, cases(items, POLICY)[0])
    report = replies.report()
    assert report["methods"]["altas"]["accuracy"] > 0.9 > report["released"]["accuracy"]

    made = replies.validation(
        model_name="", model_digest=reader.model.digest, precision="float32", data=""
    )
    fields = FIELDS | {"validations": [made]}
    validated, retuned = (
        Policy.model_validate(fields | extra) for extra in ({}, {"altas": {"min_r2": 0}})
    )
    at = next(at for at in range(200) if greedy[at] != corrected[at])
    assert answer(reader, validated, questions[at], "general")["answer"] == corrected[at]
    for policy, tag in ((validated, "clinical"), (POLICY, "general"), (retuned, "general")):
        assert answer(reader, policy, questions[at], tag)["answer"] == greedy[at]


def test_ask_answers_and_says_how_the_gate_read(commands):
    done = commands.run("ask", "What is the capital of France?", "--model", SMALL, "--json")
    found = json.loads(done.stdout)
    assert ("Paris" in found["answer"], "no validation" in done.stderr) == (True, True)
    assert found["altas"] == {
        "route": "greedy",
        "gate": "uncalibrated",
        "tag": "general",
        "model_r2": None,
    }
    assert found["scores"].keys() == {"entropy", "r2", "r2_top"}
