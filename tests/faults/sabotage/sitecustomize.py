"""In the campaign's workers: one token kills the process, and a file shrinks its memory."""

import os
import signal
import sys

if "worker" not in sys.orig_argv:  # the child that holds the model, and not Celery's parent
    import torch

    def _sabotage(module, inputs):
        if isinstance(module, torch.nn.Embedding):
            if int(os.environ["POISON_TOKEN"]) in inputs[0]:
                os.kill(os.getpid(), signal.SIGKILL)
            if inputs[0].numel() > 150 and os.path.exists(os.environ["SHORT_OF_MEMORY"]):  # noqa: PTH110
                torch.empty(2**50)  # which the allocator refuses

    torch.nn.modules.module.register_module_forward_pre_hook(_sabotage)
