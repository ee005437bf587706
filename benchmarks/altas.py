"""What ALTAS costs beside greedy decoding: python -m benchmarks.altas MODEL"""

import sys
import time
from collections import defaultdict
from statistics import median

import torch

from chartlens.decision.altas import gate_readings
from chartlens.policy.loading import named_policy
from chartlens_workers.engine.lens import LEADERS
from chartlens_workers.reader import Reader
from chartlens_workers.writer import only_prompt, write

TOKENS, ROUNDS = 32, 5
QUESTION = "Why do the leaves of some trees turn red in autumn, while others turn yellow?"


def main():
    reader, policy = Reader(sys.argv[1], "auto"), named_policy("open-questions")
    engine, prompt = reader.model.engine, only_prompt(reader.prompts(policy, QUESTION, None))
    engine.model.generation_config.eos_token_id = None  # every reply has the same length

    def plain():
        with engine.own_attention():
            engine.model.generate(
                torch.tensor([prompt], device=head.device), max_new_tokens=TOKENS, do_sample=False
            )

    @torch.inference_mode()
    def gate_alone():
        _, leaders, entropies = engine.lens.leaders(states, final, LEADERS)
        gate_readings(leaders.cpu().numpy(), entropies.cpu().numpy())

    head = engine.model.get_output_embeddings().weight
    states = torch.randn(1, engine.lens.layers, head.shape[1]).to(head)
    final = torch.randn(1, len(head)).to(head.device)
    ways = {
        "transformers, greedy": plain,
        "greedy with gate readings": lambda: write(
            reader, [prompt], TOKENS, "greedy", policy.altas
        ),
        "the gate readings alone": gate_alone,
        "corrected": lambda: write(reader, [prompt], TOKENS, "always_on", policy.altas),
    }
    seconds = defaultdict(list)
    for _ in range(ROUNDS):
        for name, run in ways.items():
            start = time.perf_counter()
            run()
            seconds[name].append(time.perf_counter() - start)
    for name, times in seconds.items():
        ratio = median(times) / median(seconds["transformers, greedy"])
        print(f"{name:28}{median(times):7.3f} s  {ratio:.4f}x")


if __name__ == "__main__":
    main()
