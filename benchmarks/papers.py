"""The runs behind docs/papers.md: python -m benchmarks.papers DATA_FOLDER OUT_FOLDER [RUN...]

Each run leaves a JSON and an HTML report. An interrupted one resumes from the evaluation cache.
"""

import subprocess
import sys
from pathlib import Path

import yaml

from chartlens.policy.loading import named_policy
from tests.hospital import CHARTLENS, ROOT

SMALL = "--model HuggingFaceTB/SmolLM2-360M-Instruct"
SECOND = "--model HuggingFaceTB/SmolLM2-1.7B-Instruct"
CONDITIONS = "conditions/labelled.jsonl --questions conditions/questions.json"
SOME = f"{CONDITIONS} --sample 80 --probe-share 0"
RUNS = {
    "conditions": f"{CONDITIONS} --keep-states",
    "pubmedqa": "pubmedqa/ori_pqal.json --keep-states",
    "trial-criteria": "trial-criteria/annotations.jsonl --keep-states",
    "drug-use": "social-history/status.jsonl --keep-states",
    "drug-use-status": "social-history/status.jsonl --policy drug-use-status --keep-states",
    "paraphrased": f"{SOME} {SECOND} --policy {{root}}/benchmarks/paraphrased.yaml",
    "second-model": f"{SOME} {SECOND} --baseline prompts --keep-states",
    "activation": f"{SOME} --policy {{out}}/as-written.yaml --baseline activation",
    "chain-of-thought": f"{SOME} {SMALL} --baseline chain-of-thought --reasoning-tokens 48",
    "truthfulqa": f"truthfulqa/TruthfulQA.csv {SMALL} --sample 200 --dtype float32",
    "medqa": f"medqa/phrases_no_exclude_test.jsonl {SMALL} --sample 200",
    "medhallu": f"medhallu/prepared_detection_input.csv {SMALL} --sample 200",
}


def main():
    data, out, *names = sys.argv[1:]
    Path(out).mkdir(exist_ok=True)
    # The neutral reading leaves too few flips for CAA and FairSteer to train on.
    fields = named_policy("comorbidities").model_dump(mode="json", exclude_none=True)
    fields |= {"irrelevant": [], "evidence": 0, "validations": []}
    Path(out, "as-written.yaml").write_text(yaml.safe_dump(fields, sort_keys=False))
    for name in names or RUNS:
        stem = Path(out).resolve() / name
        arguments = [word.format(root=ROOT, out=stem.parent) for word in RUNS[name].split()]
        reports = ["--json", "--out", f"{stem}.json", "--html", f"{stem}.html"]
        subprocess.run([*CHARTLENS, "evaluate", *arguments, *reports], cwd=data, check=True)


if __name__ == "__main__":
    main()
