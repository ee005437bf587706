"""vLLM behind a pipe, for `benchmarks.peers`. It runs in vLLM's own environment."""

import json
import os
import sys

if __name__ == "__main__":
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # vLLM logs to standard output
    from vllm import LLM, SamplingParams

    model = LLM(
        sys.argv[1],
        dtype=sys.argv[2],
        max_model_len=4096,
        max_num_batched_tokens=8192,
        block_size=32,
        enable_prefix_caching=True,
        logprobs_mode="processed_logits",
    )
    for line in sys.stdin:
        prompts, (yes, no) = json.loads(line)
        settings = SamplingParams(
            max_tokens=1, temperature=0, allowed_token_ids=[yes, no], logprobs=2
        )
        done = model.generate([{"prompt_token_ids": p} for p in prompts], settings, use_tqdm=False)
        logits = [one.outputs[0].logprobs[0] for one in done]
        print([own[yes].logprob - own[no].logprob for own in logits], file=replies, flush=True)
