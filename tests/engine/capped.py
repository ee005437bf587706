"""Reads one pass's worth of notes in a process whose memory cannot hold that pass."""

import json
import os

import numpy as np

from chartlens_workers.engine.engine import Engine
from chartlens_workers.engine.linear import tune_for_cpu
from tests.models import tiny_model
from tests.servers import cap_memory

if __name__ == "__main__":
    model = tiny_model("llama", layers=2, head_dim=1024)
    tune_for_cpu(model, "float32")
    engine, sizes = Engine(model), []
    notes = np.random.default_rng(0).integers(200, size=(40, 140)).tolist()
    alone = [engine.read([note], [5, 17]).logits[0] for note in notes]
    model.model.embed_tokens.register_forward_pre_hook(lambda _, ids: sizes.append(ids[0].numel()))
    cap_memory(os.getpid(), 2**28)
    seen = engine.read(notes, [5, 17], texts=range(len(notes)))
    print(json.dumps({"sizes": sizes, "error": float(abs(seen.logits - alone).max())}))
