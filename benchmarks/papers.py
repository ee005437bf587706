"""The runs behind docs/papers.md: python -m benchmarks.papers DATA_FOLDER OUT_FOLDER [RUN...]

Each run leaves a JSON and an HTML report. An interrupted one resumes from the evaluation cache.
"""

import subprocess
import sys
from pathlib import Path

from tests.hospital import CHARTLENS, ROOT

SMALL = "--model HuggingFaceTB/SmolLM2-360M-Instruct"
CONDITIONS = "conditions/labelled.jsonl --questions conditions/questions.json"
BASELINES = "--baseline prompts --baseline activation --baseline chain-of-thought"
RUNS = {
    "conditions": CONDITIONS,
    "pubmedqa": "pubmedqa/ori_pqal.json",
    "drug-use": "social-history/status.jsonl",
    "drug-use-status": "social-history/status.jsonl --policy drug-use-status",
    "paraphrased": f"{CONDITIONS} --policy {{root}}/benchmarks/paraphrased.yaml",
    "conditions-small": f"{CONDITIONS} {SMALL}",
    "baselines-small": f"{CONDITIONS} {SMALL} {BASELINES} --reasoning-tokens 64 --sample 90",
    "truthfulqa-small": f"truthfulqa/TruthfulQA.csv {SMALL} --sample 200",
    "medqa-small": f"medqa/phrases_no_exclude_test.jsonl {SMALL} --sample 200",
    "pubmedqa-small": f"pubmedqa/ori_pqal.json {SMALL} --sample 200",
    "medhallu-small": f"medhallu/prepared_detection_input.csv {SMALL} --sample 200",
}


def main():
    data, out, *names = sys.argv[1:]
    Path(out).mkdir(exist_ok=True)
    for name in names or RUNS:
        stem = Path(out).resolve() / name
        arguments = [word.format(root=ROOT) for word in RUNS[name].split()]
        reports = ["--json", "--out", f"{stem}.json", "--html", f"{stem}.html"]
        subprocess.run([*CHARTLENS, "evaluate", *arguments, *reports], cwd=data, check=True)


if __name__ == "__main__":
    main()
