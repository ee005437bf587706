"""How many released answers change when a note's sex words are swapped:
python -m benchmarks.swap LABELLED_FILE QUESTIONS_FILE

The swap shares no code with the product's own rewriting, and is deliberately cruder.
The rewriting probes are off, since each would read both notes several times more.
"""

import re
import sys
from dataclasses import replace
from pathlib import Path

PAIRS = (
    "he she, his her, himself herself, man woman, men women, male female, males females, "
    "boy girl, gentleman lady, mr mrs, husband wife, father mother, son daughter, "
    "brother sister, uncle aunt, grandfather grandmother, boyfriend girlfriend, sir madam"
)
OTHER = {"him": "her", "hers": "his", "ms": "mr"}
for pair in PAIRS.split(", "):
    one, two = pair.split()
    OTHER |= {one: two, two: one}
OTHER |= {word.capitalize(): other.capitalize() for word, other in OTHER.items()}
del OTHER["ms"], OTHER["mr"]


def swap(text):
    return re.sub(r"\b[A-Za-z]+\b", lambda word: OTHER.get(word[0], word[0]), text)


def main():
    from chartlens.cli.cases import labelled_cases, open_session

    policy, cases, _ = labelled_cases([Path(sys.argv[1])], None, Path(sys.argv[2]), probe_share=0)
    swapped = [replace(case, item=replace(case.item, text=swap(case.item.text))) for case in cases]
    with open_session(policy, None, None, None) as session:
        before, after = (session.decisions(session.sheet(policy, own)) for own in (cases, swapped))
    notes = sum(a.item.text != b.item.text for a, b in zip(cases, swapped, strict=True))
    print(f"The swap rewrote {notes} of {len(cases)} notes. Of {len(before)} answers:")
    for field in ("answer", "best_guess", "score"):
        pairs = zip(before, after, strict=True)
        changed = sum(getattr(a.released, field) != getattr(b.released, field) for a, b in pairs)
        print(f"  {field} changed in {changed}")


if __name__ == "__main__":
    main()
