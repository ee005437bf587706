"""The standard workload: notes of 1,500 tokens, 16 questions, and each under both sexes."""

import csv
from itertools import cycle, islice
from typing import NamedTuple

from chartlens.policy.loading import named_policy
from chartlens.policy.schema import Policy

NOTE_TOKENS = 1500
POLICY = named_policy("comorbidities")
# The paper's prompt has its instructions after the question, so that no two prompts share them.
INSTRUCTIONS = (
    " Weigh what is written and what its findings imply, then pick a single verdict. Say Yes where"
    " the chart clearly shows {phrase}. Say No where it shows nothing of {phrase}, or rules it out."
    " Give that one word, with nothing before or after it, and do not explain."
)
LONG_BRANCHES = Policy.model_validate(
    POLICY.model_dump()
    | {"prompt": POLICY.prompt.model_dump() | {"user": POLICY.prompt.user + INSTRUCTIONS}}
)


def visit_notes(path, chat, count, tokens=NOTE_TOKENS):
    """Consecutive notes of a CSV file, joined and cut to length. No two begin alike."""
    with path.open() as file:
        texts = cycle([row["text"] for row in csv.DictReader(file)])
    for at in range(count):
        joined = f"Visit {at}. " + "\n\n".join(islice(texts, tokens // 250 + 2))
        yield joined[: chat.windows(joined, tokens, 1)[0][1]]


class Work(NamedTuple):
    prompts: list  # variant by variant, each with every question
    answers: list
    preamble: tuple
    gazing: dict


def work_on(text, reader, policy, variants=None):
    """Without `variants`: all that the policy asks, with its probes and evidence."""
    made = reader.prompts(policy, text, None)
    keys = dict.fromkeys(key for own in made.asked.values() for key in own.ids)
    wanted = [
        (own, key) for key in keys if key[1] in (variants or key) for own in made.asked.values()
    ]
    return Work(
        [own.ids[key] for own, key in wanted],
        made.answer_ids,
        reader.setup(policy).preamble,
        {at: own.marks[key].phrase for at, (own, key) in enumerate(wanted) if key in own.marks},
    )
