"""Chartlens beside its peers, in turn on the same token ids.

    python -m benchmarks.peers NOTES.csv MODEL [--dtype D] [--vllm PYTHON [--vllm-dtype D]...]

PYTHON is the interpreter of an environment that has vLLM.
"""

import argparse
import copy
import json
import os
import subprocess
import time
import timeit
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import torch
import transformers
from more_itertools import chunked

from benchmarks.workload import LONG_BRANCHES, POLICY, Work, visit_notes, work_on
from chartlens_workers.engine.int8 import Int8Linear, has_int8
from chartlens_workers.engine.linear import tune_for_cpu
from chartlens_workers.engine.loading import DTYPES
from chartlens_workers.engine.tree import build_tree, shared_length
from chartlens_workers.models import locate
from chartlens_workers.reader import Reader

PAPER_PROMPTS = 1  # the paper's procedure is timed on these, and scaled to all
MARGIN_TOLERANCE = {"float32": 0.01, "bfloat16": 0.5, "int8": 1.0}
LAYOUTS = {
    "Shipped layout": (POLICY, POLICY.sex_probe),
    "The paper's layout": (LONG_BRANCHES, POLICY.sex_probe),
    "Default policy, with probes and evidence": (POLICY,),
}
VLLM = {
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_CPU_KVCACHE_SPACE": "2",
    "VLLM_CPU_NUM_OF_RESERVED_CPU": "0",
}


def chartlens(reader, work):
    engine = reader.model.engine
    seen = engine.read(work.prompts, work.answers, gazing=work.gazing, preamble=work.preamble)
    return seen.logits[:, -1] @ [1, -1]


@torch.inference_mode()
def reused_cache(model, work):
    """The shared start once; then each variant's questions as one padded batch on copies of it."""
    prompts, answers, size = work.prompts, work.answers, len(POLICY.questions)
    on = partial(torch.tensor, device=model.device)
    shared = min(shared_length(prompts[0], prompt) for prompt in prompts)
    start = model.get_decoder()(on([prompts[0][:shared]]), use_cache=True).cache
    margins = []
    for batch in chunked(prompts, size):
        fork, cache = min(shared_length(batch[0], prompt) for prompt in batch), copy.deepcopy(start)
        model.get_decoder()(on([batch[0][shared:fork]]), cache=cache)
        cache.batch_repeat_interleave(len(batch))
        width = max(map(len, batch))
        ids = on([prompt[fork:] + [0] * (width - len(prompt)) for prompt in batch])
        states = model.get_decoder()(ids, cache=cache).last_hidden_state
        last = states[range(len(batch)), [len(prompt) - fork - 1 for prompt in batch]]
        margins += (-model.lm_head(last)[:, answers].float().diff()).flatten().tolist()
    return margins


@torch.inference_mode()
def two_passes(model, work):
    """One pass for the trajectory and one for the steered answer."""
    margins, answers = [], work.answers
    for prompt in work.prompts[:PAPER_PROMPTS]:
        ids = torch.tensor([prompt], device=model.device)
        model(ids, output_hidden_states=True, logits_to_keep=1)
        margins.append(-model(ids, logits_to_keep=1).logits[0, -1, answers].float().diff().item())
    return margins


def vllm(process, work):
    print(json.dumps([work.prompts, work.answers]), file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())


def start_vllm(python, folder, dtype):
    openmp = "".join(map(str, Path(python).parents[1].glob("lib/libiomp5.so")))
    return subprocess.Popen(
        [python, Path(__file__).with_name("vllm_peer.py"), folder, dtype],
        env=os.environ | VLLM | {"LD_PRELOAD": openmp},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


@torch.inference_mode()
def ceiling(reader):
    """Operations a second of the fastest bare matrix product here, in this precision."""
    precision, device = reader.model.precision, reader.model.device
    layer = torch.nn.Linear(2048, 4096, bias=False, device=device)
    rows = torch.randn(2048, 2048, device=device)
    if precision == "int8":
        product = partial(Int8Linear(layer).product, rows.to(torch.uint8))
    else:
        product = partial(layer.to(DTYPES[precision]), rows.to(DTYPES[precision]))
        if device == "cpu":
            tune_for_cpu(layer, precision)
    fastest = min(timeit.repeat(lambda: product()[0, 0].item(), number=1, repeat=20))
    return 2 * 2048 * 2048 * 4096 / fastest


def operations(model, prompts):
    """Of the projections and of attention, for each distinct token at every layer."""
    tree, config = build_tree(prompts), model.config
    weights = sum(p.numel() for p in model.get_decoder().layers.parameters())
    attention = 2 * config.num_hidden_layers * config.hidden_size * (tree.positions + 1).sum()
    return 2 * (weights * len(tree.tokens) + attention)


def compare(title, contenders, readers, plain, works):
    """The first note warms each contender."""
    first = next(iter(readers.values()))
    seconds, gaps = {}, {}
    for work in works:
        prompts, expected = work.prompts, None
        for (name, precision), run in contenders.items():
            start = time.perf_counter()
            margins = np.array(run(work))
            spent = (time.perf_counter() - start) * len(prompts) / len(margins)
            seconds.setdefault((name, precision), []).append(spent)
            expected = margins if expected is None else expected
            gap = np.abs(margins - expected[: len(margins)]).max()
            gaps[name, precision] = max(gap, gaps.get((name, precision), 0))
    taken = {who: median(own[1:]) for who, own in seconds.items()}
    print(f"\n{title}: {len(build_tree(prompts).tokens)} distinct tokens")
    for who, spent in taken.items():
        ratios = (f"{spent / taken['Chartlens', own]:5.2f}x Chartlens {own}" for own in readers)
        print(f"{who[0]:13}{who[1]:9}{spent:7.2f} s", *ratios, f"margins {gaps[who]:.4f} off")
    for own, reader in readers.items():
        peak, rate = ceiling(reader), operations(plain, prompts) / taken["Chartlens", own]
        print(f"Chartlens {own}: {rate / peak:.0%} of the ceiling, {peak / 1e9:.0f} GOP/s")
    loosest = MARGIN_TOLERANCE[first.model.precision]
    assert all(gap <= max(loosest, MARGIN_TOLERANCE[who[1]]) for who, gap in gaps.items())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notes", type=Path)
    parser.add_argument("model")
    parser.add_argument("--dtype", default="bfloat16")
    parser.add_argument("--vllm")
    parser.add_argument("--vllm-dtype", action="append")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    folder, dtype = locate(given.model), given.dtype
    int8 = ["int8"] if has_int8() and not torch.cuda.is_available() else []
    readers = {precision: Reader(given.model, precision) for precision in (dtype, *int8)}
    model = readers[dtype].model
    plain = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=DTYPES[dtype])
    if plain.to(model.device).device.type == "cpu":
        tune_for_cpu(plain, dtype)
    contenders = {("Chartlens", own): partial(chartlens, readers[own]) for own in readers}
    contenders["transformers", dtype] = partial(reused_cache, plain)
    contenders["The paper's", dtype] = partial(two_passes, plain)
    notes = visit_notes(given.notes, model.chat, len(LAYOUTS) * (given.rounds + 1))
    with ExitStack() as running:
        for own in (given.vllm_dtype or [dtype]) if given.vllm else ():
            process = running.enter_context(start_vllm(given.vllm, folder, own))
            vllm(process, Work([[1, 2]], [1, 2], (), {}))  # waits until it has loaded
            contenders["vLLM", own] = partial(vllm, process)
        for title, how in LAYOUTS.items():
            works = [work_on(next(notes), readers[dtype], *how) for _ in range(given.rounds + 1)]
            compare(title, contenders, readers, plain, works)


if __name__ == "__main__":
    main()
